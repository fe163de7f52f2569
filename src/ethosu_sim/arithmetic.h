// The NPU's fixed-point scaling.
#pragma once

#include <string.h>

#include <algorithm>

#include "ethosu/operation.h"

namespace weft::ethosu_sim {

constexpr int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

constexpr bool fits(int64_t value, int bits) { return value >> (bits - 1) == value >> 63; }

constexpr int32_t saturate(int64_t value) {
    return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

/// What is added to a product before its shift. Double rounding is gemmlowp's: first to `first_shift` bits less, with
/// ties upwards, and then to the result, with ties away from zero.
constexpr int64_t rounding_offset(bool is_negative, ethosu::Scale scale, ethosu::Rounding rounding) {
    using enum ethosu::Rounding;
    if (scale.shift == 0) return 0;
    const int64_t half = int64_t{1} << (scale.shift - 1);
    const int64_t first_half = scale.shift > scale.first_shift ? int64_t{1} << scale.first_shift >> 1 : 0;
    if (rounding == Double) return half + (is_negative ? -first_half : first_half);
    if (rounding == Natural) return half;
    if (rounding == DoubleUpwards) return half + first_half;
    if (rounding == Symmetric) return half - is_negative;
    return rounding == TowardsZero && is_negative ? half - 1 + half : 0;
}

/// `(value * factor + offset) >> shift`, saturated.
constexpr int32_t multiply_and_shift(int64_t value, ethosu::Scale scale, int64_t offset) {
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

/// `value * factor / 2^shift`, rounded and saturated.
constexpr int32_t rescale(int64_t value, ethosu::Scale scale, ethosu::Rounding rounding) {
    return multiply_and_shift(value, scale, rounding_offset(value < 0, scale, rounding));
}

/// Whether an accumulator of this format holds `sum`. What the hardware does otherwise is not documented.
constexpr bool holds(ethosu::Accumulator accumulator, int64_t sum) {
    using enum ethosu::Accumulator;
    return fits(sum, accumulator == Int48 ? 48 : accumulator == Int40 ? 40 : 32);
}

/// What turns one channel's sum into its result.
struct Channel {
    int64_t bias = 0;
    ethosu::Scale scale;
};

/// Reads the `kScaleRecord` bytes of a channel: a signed bias, a factor and a 6-bit shift.
inline Channel read_channel(const uint8_t* record, ethosu::ScaleFormat format) {
    using enum ethosu::ScaleFormat;
    const int bias_bytes = format == Bias40 ? 5 : format == Bias32 ? 4 : 6, factor_bytes = format == Bias48 ? 2 : 4;
    int64_t bias = 0;
    uint32_t factor = 0;
    memcpy(&bias, record, bias_bytes);
    memcpy(&factor, record + bias_bytes, factor_bytes);
    if (format != Bias40) factor &= (1U << (8 * factor_bytes - 1)) - 1;
    const int spare = 64 - 8 * bias_bytes;
    return {bias << spare >> spare, {factor, static_cast<uint8_t>(record[bias_bytes + factor_bytes] & 63)}};
}

}  // namespace weft::ethosu_sim
