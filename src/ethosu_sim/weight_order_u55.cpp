#include "ethosu_sim/weight_order.h"
#include "ethosu_sim/weight_stream.h"

namespace weft::ethosu_sim {
namespace {

constexpr int32_t kInputMicroBlock = 8;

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
            for (int32_t input = first_input; input < input_end; ++input) {
                const int16_t weight = stream.next();
                if (tap >= 0) filter.set(tap, input, output * shape.cores + core, weight);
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

}  // namespace

const char* unpack_for_u55_or_u65(const Filter& filter, const EncodedFilter& encoded, int32_t core) {
    return Unpacking{filter, core, {encoded.weights[core].data, encoded.weights[core].size}}.read();
}

}  // namespace weft::ethosu_sim
