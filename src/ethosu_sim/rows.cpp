#include "ethosu_sim/rows.h"

#include <string.h>

#include <algorithm>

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

template <typename T>
void store_elements(const ethosu::Operation& operation, uint8_t* region, int32_t y, const T* values) {
    const FeatureMap& map = operation.ofm;
    const int32_t sizes[] = {map.height, map.width, map.depth};
    const int reversed = static_cast<int>(operation.reversed);
    for (int32_t x = 0; x < map.width; ++x) {
        for (int32_t c = 0; c < map.depth; ++c) {
            int32_t at[] = {y, x, c};
            if (operation.reversed != ethosu::Axis::None) at[reversed] = sizes[reversed] - 1 - at[reversed];
            const auto along = [&](int axis) { return at[static_cast<int>(operation.order[axis])]; };
            memcpy(region + (map.pixel_offset(along(0), along(1)) + map.channel_offset(along(2))), values++,
                   std::min<size_t>(map.element_size, sizeof(T)));
        }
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

int64_t load_element(const FeatureMap& map, const uint8_t* region, int32_t y, int32_t x, int32_t c) {
    uint64_t word = 0;
    memcpy(&word, region + (map.pixel_offset(y, x) + map.channel_offset(c)), map.element_size);
    const int spare = 64 - 8 * map.element_size;
    if (map.is_signed) word = static_cast<int64_t>(word << spare) >> spare;
    return static_cast<int64_t>(word - map.zero_point);
}

void store_wide_row(const ethosu::Operation& operation, uint8_t* region, int32_t y, const int64_t* values) {
    store_elements(operation, region, y, values);
}

void store_row(const ethosu::Operation& operation, uint8_t* region, int32_t y, const int32_t* values) {
    if (operation.is_rearranged()) return store_elements(operation, region, y, values);
    const FeatureMap& map = operation.ofm;
    (map.element_size == 1   ? store<int8_t>
     : map.element_size == 2 ? store<int16_t>
                             : store<int32_t>)(map, region, y, values);
}

}  // namespace weft::ethosu_sim
