#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// Holds a dimension or an integer scalar parameter to `low..=high`.
struct ShapeLimit {
    std::string name;
    int64_t low = 0;
    int64_t high = 0;
};

/// The calls that one specialised variant serves. A profile that fixes every dimension also assumes dense arrays.
using ShapeProfile = std::vector<ShapeLimit>;

/// An input that is read where it lies, whatever its strides. The caller passes it with each negative stride's axis
/// turned round.
struct InputView {
    uint32_t parameter = 0;
    std::vector<int64_t> strides;  ///< In elements.
};

}  // namespace weft
