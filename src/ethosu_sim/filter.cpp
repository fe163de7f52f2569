#include "ethosu_sim/filter.h"

#include <string.h>

#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/weight_stream.h"

namespace weft::ethosu_sim {
namespace {

constexpr int32_t kInputMicroBlock = 8;
constexpr int32_t kSubKernel = 8;

int64_t weight_count(const FilterShape& shape) { return shape.panels() * shape.panel_weights(); }
int64_t weights_size(const FilterShape& shape) { return weight_count(shape) * (shape.is_dense ? 3 : 2); }
int64_t channels_size(const FilterShape& shape) { return shape.outputs * int64_t{sizeof(Filter::Channel)}; }

struct Range {
    int32_t first, count;

    int32_t end() const { return first + count; }
};

/// The part of `0..total` that starts at `first`, and has at most `most` members.
Range part(int32_t first, int32_t most, int32_t total) { return {first, std::min(most, total - first)}; }

/// Reads one core's weights, which come in the order that its multipliers take them. Outputs are counted within the
/// core.
struct Unpacking {
    const Filter& filter;
    int32_t core;
    WeightStream stream;
    const FilterShape& shape = filter.shape;
    int32_t outputs = (shape.outputs + shape.cores - 1 - core) / shape.cores;

    /// A negative `tap` is padding, as are channels beyond the last.
    void read_micro_block(int32_t tap, int32_t first_output, int32_t first_input) {
        const int32_t input_end = shape.is_depthwise ? 1 : first_input + kInputMicroBlock;
        for (int32_t output = first_output; output < first_output + shape.micro_block_depth; ++output) {
            const int32_t channel = output * shape.cores + core;
            const int64_t panel = channel / kLanes * shape.panel_weights();
            for (int32_t input = first_input; input < input_end; ++input) {
                const int16_t weight = stream.next();
                if (tap < 0 || output >= outputs || input >= shape.inputs) continue;
                filter.weights[panel + shape.position(tap, input, channel % kLanes)] = weight;
            }
        }
    }

    void read_sub_kernel(Range rows, Range columns, Range block, Range inputs) {
        const int32_t multiple = shape.is_depthwise            ? 4
                                 : !shape.is_part_kernel_first ? 1
                                 : shape.has_wide_input        ? 2
                                                               : 4;
        const int32_t taps = rows.count * columns.count;
        for (int32_t output = block.first; output < block.end(); output += shape.micro_block_depth) {
            for (int32_t i = 0; i < round_up(taps, multiple); ++i) {
                const int32_t row = rows.first + i / columns.count, column = columns.first + i % columns.count;
                for (int32_t input = inputs.first; input < inputs.end(); input += kInputMicroBlock) {
                    read_micro_block(i < taps ? row * shape.columns + column : -1, output, input);
                }
            }
        }
    }

    void read_block(Range block, Range inputs) {
        // Part-kernel-first goes through the taps for each micro-block of inputs; depth-first, the other way round.
        const int32_t step = shape.is_part_kernel_first ? kInputMicroBlock : inputs.count;
        for (int32_t row = 0; row < shape.rows; row += shape.part_rows) {
            for (int32_t column = 0; column < shape.columns; column += shape.part_columns) {
                for (int32_t input = inputs.first; input < inputs.end(); input += step) {
                    read_sub_kernel(part(row, shape.part_rows, shape.rows),
                                    part(column, shape.part_columns, shape.columns), block, {input, step});
                }
            }
        }
    }

    const char* read() {
        const int32_t block_depth = (shape.block_depth + shape.cores - 1 - core) / shape.cores;
        const int32_t input_depth = shape.is_part_kernel_first || shape.has_wide_input ? 16 : 32;
        const bool pads_inputs = !shape.is_part_kernel_first && !shape.is_depthwise;
        for (int32_t output = 0; output < outputs; output += block_depth) {
            for (int32_t input = 0; input < shape.inputs && !stream.fault(); input += input_depth) {
                read_block(part(output, block_depth, outputs),
                           pads_inputs ? Range{input, input_depth} : part(input, input_depth, shape.inputs));
            }
        }
        return stream.fault();
    }
};

/// A signed 40-bit bias, a 32-bit factor and a 6-bit shift.
Filter::Channel read_channel(const uint8_t* record) {
    int64_t bias = 0;
    uint32_t factor = 0;
    memcpy(&bias, record, 5);
    memcpy(&factor, record + 5, 4);
    return {bias << 24 >> 24, {factor, static_cast<uint8_t>(record[9] & 63)}};
}

bool fill_lane_scales(const Filter& filter, int32_t panel) {
    const FilterShape& shape = filter.shape;
    int64_t weight_sums[kLanes] = {};
    for (int64_t i = 0; i < shape.panel_weights(); ++i) {
        const int16_t weight = filter.weights_of(panel)[i];
        weight_sums[(shape.is_depthwise ? i : i / 2) % kLanes] += weight < 0 ? -weight : weight;
    }

    constexpr int32_t kHalf = 1 << 30;
    LaneScales& scales = filter.panels[panel].scales;
    scales = {};
    for (int32_t lane = 0; lane < std::min(kLanes, shape.outputs - panel * kLanes); ++lane) {
        const auto [bias, scale] = filter.channels[panel * kLanes + lane];
        const int32_t left = std::max(31 - scale.shift, 0), right = std::max(scale.shift - 31, 0);
        const int64_t largest = 255 * weight_sums[lane] + (bias < 0 ? -bias : bias);
        if (largest >= kHalf >> std::min<int32_t>(left, 30) || scale.factor > INT32_MAX) return false;
        if (right > 30) continue;  // Everything rounds to zero.
        scales.bias[lane] = static_cast<int32_t>(bias);
        scales.left[lane] = left;
        scales.factor[lane] = static_cast<int32_t>(scale.factor);
        scales.half[lane] = 1 << right >> 1;
        scales.right[lane] = right;
        scales.nudge[lane] = right == 0 || shape.rounding == ethosu::Rounding::Double ? kHalf : 0;
        scales.negative_nudge[lane] = right == 0 ? kHalf : -scales.nudge[lane];
    }
    return true;
}

bool fill_narrow_weights(const Filter& filter, int32_t panel) {
    const int16_t* weights = filter.weights_of(panel);
    const int16_t* end = weights + filter.shape.panel_weights();
    std::copy(weights, end, filter.narrow_weights_of(panel));
    return std::equal(weights, end, filter.narrow_weights_of(panel));
}

}  // namespace

FilterShape::FilterShape(ethosu::Config config, const ethosu::Operation& operation)
    : is_depthwise(operation.kind == ethosu::Kind::Depthwise),
      is_part_kernel_first(operation.part_kernel_first && !is_depthwise),
      has_wide_input(operation.ifm.element_size > 1),
      is_dense(!is_depthwise && operation.ofm.height == 1 && operation.ofm.width == 1),
      rounding(operation.rounding),
      rows(operation.y.taps()),
      columns(operation.x.taps()),
      inputs(is_depthwise ? 1 : operation.ifm.depth),
      outputs(operation.ofm.depth),
      part_rows(kSubKernel / operation.y.dilation),
      part_columns(kSubKernel / operation.x.dilation),
      cores(operation.cores),
      block_depth(operation.block_depth),
      micro_block_depth(config.macs() == 32 ? 4 : 8) {}

int64_t Filter::size(const FilterShape& shape) {
    return weights_size(shape) + channels_size(shape) + shape.panels() * int64_t{sizeof(Panel)};
}

Filter::Filter(const FilterShape& shape, uint8_t* memory)
    : shape(shape),
      weights(reinterpret_cast<int16_t*>(memory)),
      narrow_weights(reinterpret_cast<int8_t*>(weights + weight_count(shape))),
      channels(reinterpret_cast<Channel*>(memory + weights_size(shape))),
      panels(reinterpret_cast<Panel*>(memory + weights_size(shape) + channels_size(shape))) {}

const char* Filter::decode(const EncodedFilter& encoded) const {
    std::fill_n(weights, weight_count(shape), 0);
    for (int32_t core = 0; core < shape.cores; ++core) {
        Unpacking unpacking{*this, core, {encoded.weights[core].data, encoded.weights[core].size}};
        if (const char* fault = unpacking.read()) return fault;
    }
    for (int32_t c = 0; c < shape.outputs; ++c) {
        channels[c] = read_channel(encoded.scales[c % shape.cores].data + c / shape.cores * ethosu::kScaleRecord);
    }
    for (int32_t i = 0; i < shape.panels(); ++i) {
        panels[i].has_scales = fill_lane_scales(*this, i);
        panels[i].has_narrow_weights = shape.is_dense && fill_narrow_weights(*this, i);
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
