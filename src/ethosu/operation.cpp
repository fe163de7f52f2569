#include "ethosu/operation.h"

namespace weft::ethosu {
namespace {

constexpr int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

/// Grows `extent` to hold `count` copies of itself, `stride` apart.
void repeat(Extent& extent, int32_t count, int64_t stride) {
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

void add(Footprint& footprint, const Dma& dma, const Dma::Side& side, bool writes, const char* what) {
    Extent extent{side.region, side.base, side.base + dma.length};
    repeat(extent, dma.rows, side.row_stride);
    repeat(extent, dma.planes, side.plane_stride);
    add(footprint, extent, writes, what);
}

}  // namespace

Footprint footprint_of(const Operation& operation) {
    Footprint footprint;
    if (operation.kind == Kind::Dma) {
        add(footprint, operation.dma, operation.dma.from, false, "the source of a DMA");
        add(footprint, operation.dma, operation.dma.to, true, "the destination of a DMA");
        return footprint;
    }
    add(footprint, operation.ifm, false, "the input");
    if (operation.is_binary() && !operation.has_scalar) add(footprint, operation.ifm2, false, "the second input");
    footprint.filter_begin = footprint.count;
    for (const Extent& weights : operation.weights) add(footprint, weights, false, "the weights");
    for (const Extent& scales : operation.scales) add(footprint, scales, false, "the scales");
    footprint.filter_end = footprint.count;
    add(footprint, operation.activation.table, false, "the table");
    add(footprint, operation.ofm, true, "the output");
    return footprint;
}

}  // namespace weft::ethosu
