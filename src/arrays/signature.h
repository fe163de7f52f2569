#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/scalar/type.h"

namespace weft::arrays {

struct Extent {
    std::string text;
    std::optional<int64_t> constant;
};

/// What a parameter declares of its array.
struct Signature {
    Type type = Type::F32;
    std::vector<Extent> extents;
    bool is_quantised = false;

    /// "f32[3, H, W]".
    std::string text() const {
        std::string list;
        for (const Extent& extent : extents) list += (list.empty() ? "" : ", ") + extent.text;
        return std::string(name_of(type)) + "[" + list + "]";
    }
};

}  // namespace weft::arrays
