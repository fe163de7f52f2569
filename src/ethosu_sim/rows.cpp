#include "ethosu_sim/rows.h"

#include <string.h>

#include "ethosu_sim/arithmetic.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::FeatureMap;

constexpr int32_t kBrick = 16;

/// Calls `visit(offset, index, count)` for each run of row `y` that is dense in memory. `index` counts its elements.
template <typename Visit>
void for_each_run(const FeatureMap map, int32_t y, Visit visit) {
    if (map.width <= map.left_width && map.stride_x == int64_t{map.depth} * map.element_size &&
        (!map.bricked || map.depth == kBrick)) {
        return visit(map.pixel_offset(y, 0), 0, map.width * map.depth);
    }
    for (int32_t x = 0; x < map.width; ++x) {
        int64_t offset = map.pixel_offset(y, x);
        int32_t c = 0;
        for (; map.bricked && c + kBrick <= map.depth; c += kBrick, offset += map.stride_c) {
            visit(offset, x * map.depth + c, kBrick);
        }
        if (c < map.depth) visit(offset, x * map.depth + c, map.depth - c);
    }
}

template <typename Element>
Element read(const uint8_t* bytes, int32_t index) {
    Element element;
    memcpy(&element, bytes + index * sizeof(Element), sizeof(Element));
    return element;
}

template <typename Element, typename T>
void load(const FeatureMap& map, const uint8_t* region, int32_t y, T* values) {
    for_each_run(map, y, [=, zero_point = map.zero_point](int64_t offset, int32_t index, int32_t count) {
        const uint8_t* __restrict from = region + offset;
        T* __restrict to = values + index;
        for (int32_t i = 0; i < count; ++i) to[i] = static_cast<T>(read<Element>(from, i) - zero_point);
    });
}

template <typename Element>
void store(const FeatureMap& map, uint8_t* region, int32_t y, const int32_t* values) {
    for_each_run(map, y, [=](int64_t offset, int32_t index, int32_t count) {
        const int32_t* __restrict from = values + index;
        uint8_t* __restrict to = region + offset;
        for (int32_t i = 0; i < count; ++i) {
            const auto element = static_cast<Element>(from[i]);
            memcpy(to + i * sizeof(Element), &element, sizeof(Element));
        }
    });
}

void clamp(const ethosu::Operation& operation, int32_t* values, int32_t count) {
    const ethosu::Activation& activation = operation.activation;
    const bool has_zero_point = operation.ofm.element_size < 4 || activation.function == ethosu::Function::Table;
    const int32_t zero_point = has_zero_point ? operation.ofm.zero_point : 0;
    const int32_t range = 1 << 8 * activation.clip_size, lowest = activation.clip_signed ? -range / 2 : 0;
    const auto limit = [&](int32_t bound) { return std::clamp(bound, lowest, lowest + range - 1) - zero_point; };
    const int32_t min = limit(activation.min), max = limit(activation.max);
    for (int32_t i = 0; i < count; ++i) values[i] = std::min(std::max(values[i], min), max) + zero_point;
}

void look_up(const ethosu::Operation& operation, const uint8_t* table, int32_t* values, int32_t count) {
    if (operation.activation.clip_size == 2) {  // 512 segments, each a base and a slope.
        for (int32_t i = 0; i < count; ++i) {
            const int32_t segment = (values[i] >> 7) + 256, fraction = values[i] & 127;
            const int32_t base = read<int16_t>(table, 2 * segment), slope = read<int16_t>(table, 2 * segment + 1);
            values[i] = std::clamp<int32_t>(base + ((slope * fraction + 64) >> 7), INT16_MIN, INT16_MAX);
        }
        return;
    }
    const int32_t middle = operation.activation.clip_signed ? 128 : 0;
    for (int32_t i = 0; i < count; ++i) {
        values[i] =
            operation.ofm.element_size == 1 ? table[values[i] + middle] : read<int32_t>(table, values[i] + middle);
    }
}

}  // namespace

template <typename T>
void load_row(const FeatureMap& map, const uint8_t* region, int32_t y, T* values) {
    if constexpr (sizeof(T) == 4) {
        if (map.element_size == 4) return load<int32_t>(map, region, y, values);
        if (map.element_size == 2)
            return (map.is_signed ? load<int16_t, T> : load<uint16_t, T>)(map, region, y, values);
    }
    (map.is_signed ? load<int8_t, T> : load<uint8_t, T>)(map, region, y, values);
}

template void load_row(const FeatureMap&, const uint8_t*, int32_t, int16_t*);
template void load_row(const FeatureMap&, const uint8_t*, int32_t, int32_t*);

void copy_row(const FeatureMap& map, const uint8_t* region, int32_t y, uint8_t* bytes) {
    const size_t size = map.element_size;
    for_each_run(map, y, [=](int64_t offset, int32_t index, int32_t count) {
        memcpy(bytes + index * size, region + offset, count * size);
    });
}

void store_row(const ethosu::Operation& operation, const uint8_t* shram, uint8_t* region, int32_t y, int32_t* values) {
    const FeatureMap& map = operation.ofm;
    const int32_t count = map.width * map.depth;
    if (operation.activation.clamps) clamp(operation, values, count);
    if (operation.activation.function == ethosu::Function::Table) {
        look_up(operation, shram + operation.activation.table.begin, values, count);
    }
    (map.element_size == 1   ? store<int8_t>
     : map.element_size == 2 ? store<int16_t>
                             : store<int32_t>)(map, region, y, values);
}

}  // namespace weft::ethosu_sim
