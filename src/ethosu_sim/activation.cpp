#include "ethosu_sim/activation.h"

#include <string.h>

#include <algorithm>

namespace weft::ethosu_sim {
namespace {

using ethosu::Activation;
using ethosu::Function;

/// TFLite's table for its int16 tanh and sigmoid: 65536 * sigmoid(i / 24), with each entry moved by a sixteenth of the
/// second difference, which halves the error of interpolating between them.
struct SigmoidTable {
    static constexpr uint32_t kLast = 255;
    uint16_t entries[kLast + 1] = {};

    constexpr SigmoidTable() {
        constexpr double kStep = 0.9591894571091382;  // exp(-1 / 24)
        const auto sigmoid = [](double falling) { return 65536 / (1 + falling); };
        double falling = 1;
        for (uint32_t i = 0; i < kLast; ++i, falling *= kStep) {
            const double bend = sigmoid(falling / kStep) - 2 * sigmoid(falling) + sigmoid(falling * kStep);
            entries[i] = static_cast<uint16_t>((static_cast<uint32_t>(2 * (sigmoid(falling) - bend / 16)) + 1) / 2);
        }
        entries[kLast] = UINT16_MAX;
    }
};
constexpr SigmoidTable kSigmoid;

/// TFLite's function of `value / 0x3000`, with 15 bits of fraction. It stands in for the NPU's, which is not
/// documented.
int32_t squash(Function function, int32_t value) {
    const bool is_tanh = function == Function::Tanh;  // That is 2 * sigmoid(2 * x) - 1.
    const int bits = is_tanh ? 8 : 9;
    const uint32_t magnitude = value < 0 ? 0U - value : value, segment = magnitude >> bits;
    int32_t positive = INT16_MAX;
    if (segment < SigmoidTable::kLast) {
        const uint32_t low = kSigmoid.entries[segment], high = kSigmoid.entries[segment + 1];
        const auto exact = static_cast<int32_t>((low << bits) + magnitude % (1U << bits) * (high - low));
        positive = is_tanh ? ((exact + 128) >> 8) - 32768 : (exact + 512) >> 10;
    }
    return value >= 0 ? positive : is_tanh ? -positive : 32768 - positive;
}

/// A table is indexed within its type's range, even where nothing else is clamped.
void clamp(const Activation& activation, int32_t zero_point, int32_t* values, int32_t count) {
    const int32_t range = 1 << 8 * activation.clip_size, lowest = activation.clip_signed ? -range / 2 : 0;
    const auto limit = [&](int32_t bound) { return std::clamp(bound, lowest, lowest + range - 1) - zero_point; };
    const int32_t min = limit(activation.clamps ? activation.min : INT32_MIN);
    const int32_t max = limit(activation.clamps ? activation.max : INT32_MAX);
    for (int32_t i = 0; i < count; ++i) values[i] = std::min(std::max(values[i], min), max) + zero_point;
}

template <typename Entry>
Entry entry(const uint8_t* table, int32_t index) {
    Entry value;
    memcpy(&value, table + index * sizeof value, sizeof value);
    return value;
}

/// The table has 512 segments, each a base and a slope. A 32-bit result keeps the 7 bits of fraction.
void interpolate(const uint8_t* table, bool is_wide, int32_t* values, int32_t count) {
    for (int32_t i = 0; i < count; ++i) {
        const int32_t segment = (values[i] >> 7) + 256, fraction = values[i] & 127;
        const int32_t exact =
            entry<int16_t>(table, 2 * segment) * 128 + entry<int16_t>(table, 2 * segment + 1) * fraction;
        values[i] = is_wide ? exact : std::clamp<int32_t>((exact + 64) >> 7, INT16_MIN, INT16_MAX);
    }
}

void look_up(const Activation& activation, const uint8_t* table, int32_t* values, int32_t count) {
    const int32_t middle = activation.clip_signed ? 128 : 0, size = activation.entry_size;
    if (activation.clip_size == 2) return interpolate(table, size == 4, values, count);
    for (int32_t i = 0; i < count; ++i) {
        const int32_t index = values[i] + middle;
        values[i] = size == 1 ? table[index] : size == 2 ? entry<int16_t>(table, index) : entry<int32_t>(table, index);
    }
}

}  // namespace

void activate(const Activation& activation, int32_t zero_point, const uint8_t* shram, int32_t* values, int32_t count) {
    if (!activation.has_zero_point) zero_point = 0;
    if (activation.function == Function::Tanh || activation.function == Function::Sigmoid) {
        for (int32_t i = 0; i < count; ++i) values[i] = squash(activation.function, values[i]);
    }
    if (activation.clamps || activation.function == Function::Table) {
        clamp(activation, zero_point, values, count);
    } else if (zero_point != 0) {
        for (int32_t i = 0; i < count; ++i) values[i] = static_cast<int32_t>(int64_t{values[i]} + zero_point);
    }
    if (activation.function == Function::Table) look_up(activation, shram + activation.table.begin, values, count);
}

}  // namespace weft::ethosu_sim
