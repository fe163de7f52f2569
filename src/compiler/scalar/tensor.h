#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/scalar/type.h"
#include "support/shared_bytes.h"

namespace weft {

/// An array of weights: row-major, and not always aligned.
struct Tensor {
    Type type = Type::F32;
    std::vector<int64_t> shape;
    SharedBytes bytes;
};

using Tensors = std::map<std::string, Tensor>;

}  // namespace weft
