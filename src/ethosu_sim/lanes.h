// The vector kernels of 8-bit convolutions. Each computes a panel: sixteen output channels, of many pixels.
#pragma once

#include <stdint.h>

namespace weft::ethosu_sim {

constexpr int32_t kLanes = 16;

/// Where the taps of each pixel's window lie in a band of the input, in elements.
struct Windows {
    const int32_t* origins = nullptr;
    int32_t count = 0;
    int32_t rows = 0, row_step = 0, columns = 0, column_step = 0;
    int32_t pairs = 0;  ///< Of input channels, under one tap.
};

/// A panel's scaling as `(((sum + bias) << left) * factor + nudge >> 31) + half >> right`, which keeps to 32-bit lanes.
struct LaneScales {
    int32_t bias[kLanes], left[kLanes], factor[kLanes], half[kLanes], right[kLanes];
    int32_t nudge[kLanes], negative_nudge[kLanes];
};

struct LaneKernels {
    /// Writes `kLanes` sums for each window. A depthwise kernel's input starts at the panel's first channel.
    template <typename Weight>
    using Accumulate = void(const int16_t* input, const Windows& windows, const Weight* weights, int32_t* sums);

    Accumulate<int16_t>* convolution;
    Accumulate<int8_t>* narrow_convolution;
    Accumulate<int16_t>* depthwise;
    /// In place, for `count` pixels.
    void (*scale)(const LaneScales& scales, int32_t* sums, int32_t count);
};

/// Loops that any compiler can vectorise.
const LaneKernels& portable_kernels();
/// The best for this processor.
const LaneKernels& native_kernels();

}  // namespace weft::ethosu_sim
