// The safetensors format: a length, a header in JSON, and then the arrays' bytes.
#pragma once

#include <string>
#include <vector>

#include "compiler/scalar/tensor.h"

namespace weft {

/// The tensors share the file's mapping. Those of types that Weft lacks are left out.
Result<Tensors> read_safetensors(const std::string& path);

/// One array of a file that is being laid out.
struct TensorPlace {
    std::string name;
    Type type = Type::F32;
    std::vector<int64_t> shape;
    uint64_t offset = 0;  ///< From the start of the file.
};

struct SafetensorsLayout {
    std::string header;  ///< All that comes before the first array.
    uint64_t bytes = 0;  ///< Of the whole file.
};

/// The header has room here for so many letters of the caller's own, as metadata.
constexpr size_t kMarkOffset = 33;
constexpr size_t kMarkBytes = 31;

/// Sets each offset to a multiple of 64. The format allows no gaps, so further arrays fill them.
SafetensorsLayout lay_out_safetensors(std::vector<TensorPlace>& places);

/// A whole file.
std::string safetensors_of(const Tensors& tensors);

}  // namespace weft
