// The NPU's fixed-point scaling.
#pragma once

#include <algorithm>

#include "ethosu/operation.h"

namespace weft::ethosu_sim {

constexpr int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

constexpr bool fits(int64_t value, int bits) { return value >> (bits - 1) == value >> 63; }

constexpr int32_t saturate(int64_t value) {
    return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

/// `value * factor / 2^shift`, rounded and saturated. Double rounding is gemmlowp's: first to `first_shift` bits less,
/// with ties upwards, and then to the result, with ties away from zero.
constexpr int32_t rescale(int64_t value, ethosu::Scale scale, ethosu::Rounding rounding, int first_shift = 31) {
    int64_t offset = scale.shift == 0 ? 0 : int64_t{1} << (scale.shift - 1);
    if (rounding == ethosu::Rounding::Double && scale.shift > first_shift) {
        offset += (value >> 63 | 1) << (first_shift - 1);
    }
    if (fits(value, 30)) return saturate((value * scale.factor + offset) >> scale.shift);

    // The product takes up to 96 bits, and 32-bit targets have no such type.
    constexpr uint64_t kLow = 0xFFFFFFFF;
    const uint64_t low_product = (value & kLow) * scale.factor;
    const uint64_t low = (low_product & kLow) + (offset & kLow);
    const int64_t high =
        (value >> 32) * scale.factor + (offset >> 32) + static_cast<int64_t>((low_product >> 32) + (low >> 32));
    if (scale.shift >= 32) return saturate(high >> (scale.shift - 32));
    return saturate(int64_t{saturate(high)} << (32 - scale.shift) | static_cast<int64_t>((low & kLow) >> scale.shift));
}

/// Whether an accumulator of this format holds `sum`. What the hardware does otherwise is not documented.
constexpr bool holds(ethosu::Accumulator accumulator, int64_t sum) {
    return fits(sum, accumulator == ethosu::Accumulator::Int40 ? 40 : 32);
}

}  // namespace weft::ethosu_sim
