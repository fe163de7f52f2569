// A convolution's weights and scales, decoded and in the order that the kernels read.
#pragma once

#include <stddef.h>

#include "ethosu/config.h"
#include "ethosu/operation.h"
#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/lanes.h"

namespace weft::ethosu_sim {

/// Everything but the encoded bytes that a decoded filter depends on.
struct FilterShape {
    FilterShape(ethosu::Config config, const ethosu::Operation& operation);

    bool operator==(const FilterShape&) const = default;

    int32_t panels() const { return (outputs + kLanes - 1) / kLanes; }
    int32_t pairs() const { return (inputs + 1) / 2; }
    int64_t panel_weights() const { return int64_t{rows} * columns * (is_depthwise ? 1 : 2 * pairs()) * kLanes; }
    /// Where the weight of `lane` lies within its panel.
    int64_t position(int32_t tap, int32_t input, int32_t lane) const {
        if (is_depthwise) return int64_t{tap} * kLanes + lane;
        return ((int64_t{tap} * pairs() + input / 2) * kLanes + lane) * 2 + input % 2;
    }

    ethosu::Product product;
    uint16_t macs;
    bool is_depthwise, is_part_kernel_first, has_wide_input, is_fast, is_sparse;
    bool is_dense;  ///< A convolution with one output pixel, which is as fast as its weights can be read.
    ethosu::Rounding rounding;
    ethosu::ScaleFormat scale_format;
    int32_t rows, columns, inputs, outputs;
    int32_t part_rows, part_columns;  ///< Of a sub-kernel, at most.
    int32_t stride_y, stride_x;
    int32_t cores, block_depth, micro_block_depth;
};

struct Bytes {
    bool operator==(const Bytes&) const = default;

    const uint8_t* data = nullptr;
    size_t size = 0;
};

/// For each core.
struct EncodedFilter {
    bool operator==(const EncodedFilter&) const = default;

    Bytes weights[ethosu::kMostCores], scales[2];
};

/// A view of `size(shape)` bytes, aligned to 8.
struct Filter {
    /// Of sixteen channels, for 8-bit inputs.
    struct Panel {
        LaneScales scales;
        bool has_scales;          ///< False if some input would overflow their form.
        bool has_narrow_weights;  ///< False unless the filter is dense, and they all fit.
    };

    static int64_t size(const FilterShape& shape);

    Filter(const FilterShape& shape, uint8_t* memory);

    /// Returns null, or what is wrong with the weights.
    const char* decode(const EncodedFilter& encoded) const;
    /// For an operation whose weights are its second input, which lies in `region`.
    void take(const ethosu::Operation& operation, const uint8_t* region) const;

    /// Does nothing for a position beyond the last input or output.
    void set(int32_t tap, int32_t input, int32_t output, int16_t weight) const {
        if (input >= shape.inputs || output >= shape.outputs) return;
        weights_of(output / kLanes)[shape.position(tap, input, output % kLanes)] = weight;
    }

    int16_t* weights_of(int32_t panel) const { return weights + panel * shape.panel_weights(); }
    int8_t* narrow_weights_of(int32_t panel) const { return narrow_weights + panel * shape.panel_weights(); }

    FilterShape shape;
    int16_t* weights;
    int8_t* narrow_weights;
    Channel* channels;
    Panel* panels;
};

}  // namespace weft::ethosu_sim
