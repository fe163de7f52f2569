#include "ethosu/operation.h"

namespace weft::ethosu {
namespace {

constexpr int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

/// Grows `extent` to hold `count` copies of itself, `stride` apart.
void repeat(Extent& extent, int64_t count, int64_t stride) {
    (stride < 0 ? extent.begin : extent.end) += (count - 1) * stride;
}

void add(Footprint& footprint, const Extent& extent, bool writes, const char* what) {
    if (extent.size() > 0) footprint.accesses[footprint.count++] = {extent, writes, what};
}

Extent pixel_extent(const FeatureMap& map) {
    const int64_t last_end = map.channel_offset(map.depth - 1) + map.element_size;
    if (!map.bricked || map.depth <= 16) return {map.region, 0, last_end};
    const int32_t whole_bricks = (map.depth - 1) / 16;
    Extent extent{map.region, 0, 16 * map.element_size};
    repeat(extent, whole_bricks, map.stride_c);
    if (map.stride_c < 0) extent.begin += map.stride_c;
    if (last_end > extent.end) extent.end = last_end;
    return extent;
}

void add(Footprint& footprint, const FeatureMap& map, bool writes, const char* what) {
    if (map.region == kNowhere) return;
    for (int tile = 0; tile < 4; ++tile) {
        const bool right = (tile & 1) != 0, lower = (tile & 2) != 0;
        const int32_t left_width = smaller(map.width, map.left_width);
        const int32_t upper_height = smaller(map.height, right ? map.right_height : map.left_height);
        const int32_t width = right ? map.width - left_width : left_width;
        const int32_t height = lower ? map.height - upper_height : upper_height;
        if (width <= 0 || height <= 0) continue;
        Extent extent = pixel_extent(map);
        extent.begin += map.bases[tile];
        extent.end += map.bases[tile];
        repeat(extent, width, map.stride_x);
        repeat(extent, height, map.stride_y);
        add(footprint, extent, writes, what);
    }
}

Extent extent_of(const Dma& dma, const Dma::Side& side, int64_t length) {
    Extent extent{side.region, side.base, side.base + length};
    repeat(extent, side.is_indexed ? int64_t{dma.last_index} + 1 : dma.rows, side.row_stride);
    repeat(extent, dma.planes, side.plane_stride);
    return extent;
}

}  // namespace

Footprint footprint_of(const Operation& operation) {
    Footprint footprint;
    if (operation.kind == Kind::Dma) {
        const Dma& dma = operation.dma;
        add(footprint, extent_of(dma, dma.from, dma.length), false, "the source of a DMA");
        if (dma.from.is_indexed || dma.to.is_indexed) {
            add(footprint, extent_of(dma, dma.indices, sizeof(int32_t)), false, "the indices of a DMA");
        }
        add(footprint, extent_of(dma, dma.to, dma.length), true, "the destination of a DMA");
        return footprint;
    }
    add(footprint, operation.ifm, false, "the input");
    add(footprint, operation.ifm2, false, "the second input");
    footprint.filter_begin = footprint.count;
    for (const Extent& weights : operation.weights) add(footprint, weights, false, "the weights");
    for (const Extent& scales : operation.scales) add(footprint, scales, false, "the scales");
    footprint.filter_end = operation.has_weights() ? footprint.count : footprint.filter_begin;
    add(footprint, operation.activation.table, false, "the table");
    add(footprint, operation.stored(), true, "the output");
    return footprint;
}

}  // namespace weft::ethosu
