// How the runtime calls PTX. A kernel's parameters are each global buffer's address, each scalar in the low bytes of an
// 8-byte slot, six `u32`s (the launch's first group on each axis, then the whole grid's size), and a `CUtensorMap` for
// each `TensorMap` in the function's driver data. All its shared memory is dynamic.
#pragma once

#include <stdint.h>

namespace weft::bundle {

/// An array from which the copy engine takes boxes, swizzled in lines of 128 bytes, with zeros beyond its extents.
struct TensorMap {
    static constexpr uint32_t kMostAxes = 5;
    static constexpr uint32_t kMostInKernel = 4;

    /// `extent` and `stride` are the numbers of `i64` scalars, which count elements. The first axis is dense.
    struct Axis {
        uint16_t box = 1;
        uint16_t extent = 0;
        uint16_t stride = 0;
    };

    uint16_t buffer = 0;  ///< Among the global ones.
    uint8_t element_bytes = 1;
    uint8_t rank = 0;
    Axis axes[kMostAxes];
};
static_assert(sizeof(TensorMap) == 34);

}  // namespace weft::bundle
