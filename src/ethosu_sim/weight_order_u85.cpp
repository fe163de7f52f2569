#include "ethosu_sim/fast_weights.h"
#include "ethosu_sim/weight_order.h"
#include "ethosu_sim/weight_stream.h"

namespace weft::ethosu_sim {
namespace {

/// The cores take the outputs of a micro-block in turn, this many at a time.
constexpr int32_t kOutputsPerTurn = 4;

/// The sizes of the loops over a filter.
struct Blocking {
    explicit Blocking(const FilterShape& shape) : inputs_per_output(shape.is_sparse ? 16 : 8) {
        if (shape.is_depthwise) {
            input_block = input_micro_block = inputs_per_output = 1;
            tap_group = 10;
            spare_taps = !shape.has_wide_input && shape.macs <= 256 ? 0 : shape.macs <= 512 ? 2 : 6;
        } else if (shape.is_part_kernel_first) {
            input_block = 16;
            input_micro_block = shape.has_wide_input && !shape.is_sparse ? 8 : 16;
            tap_group = shape.has_wide_input || shape.is_sparse ? 10 : 5;
        } else if (shape.is_sparse) {
            input_block = input_micro_block = shape.has_wide_input ? 64 : 128;
        } else {
            input_block = input_micro_block = shape.macs <= 256 && shape.micro_block_depth == 16 ? 32 : 64;
        }
        weights_per_tap = input_micro_block * shape.micro_block_depth / shape.cores;
    }

    int32_t inputs_per_output;  ///< Weights in a row that belong to one output.
    int32_t input_block, input_micro_block;
    int32_t tap_group = 1;    ///< The taps of a sub-kernel are padded to a multiple of it.
    int32_t spare_taps = 0;   ///< Of padding, after each group.
    int32_t weights_per_tap;  ///< Of a micro-block, for one core.
};

template <typename Stream>
struct Unpacking {
    const Filter& filter;
    const Blocking& blocking;
    int32_t core;
    Stream stream;
    const FilterShape& shape = filter.shape;

    void skip_taps(int32_t count) {
        for (int32_t i = 0; i < count * blocking.weights_per_tap; ++i) stream.next();
    }

    void read_tap(int32_t tap, int32_t first_output, int32_t first_input) {
        const int32_t run = blocking.inputs_per_output;
        for (int32_t input = first_input; input < first_input + blocking.input_micro_block; input += run) {
            for (int32_t i = 0; i < shape.micro_block_depth / shape.cores; ++i) {
                const int32_t turn = i / kOutputsPerTurn * shape.cores + core;
                const int32_t output = first_output + turn * kOutputsPerTurn + i % kOutputsPerTurn;
                for (int32_t j = 0; j < run; ++j) filter.set(tap, input + j, output, stream.next());
            }
        }
    }

    /// Taps that are a stride apart come together, unless the order is depth-first. Their rows go to and fro.
    void read_sub_kernel(Range rows, Range columns, int32_t output, int32_t input) {
        const bool is_strided = shape.is_depthwise || shape.is_part_kernel_first;
        const int32_t step_y = is_strided ? shape.stride_y : 1, step_x = is_strided ? shape.stride_x : 1;
        int32_t taps = 0;
        for (int32_t phase = 0; phase < step_y * step_x; ++phase) {
            const int32_t top = rows.first + phase / step_x, left = columns.first + phase % step_x;
            const int32_t width = (columns.end() - left + step_x - 1) / step_x;
            for (int32_t y = 0; top + y * step_y < rows.end(); ++y) {
                for (int32_t i = 0; i < width; ++i) {
                    const int32_t x = y % 2 == 0 ? i : width - 1 - i;
                    read_tap((top + y * step_y) * shape.columns + left + x * step_x, output, input);
                    if (++taps % blocking.tap_group == 0) skip_taps(blocking.spare_taps);
                }
            }
        }
        if (taps % blocking.tap_group != 0)
            skip_taps(blocking.tap_group - taps % blocking.tap_group + blocking.spare_taps);
    }

    void read_block(Range outputs, Range inputs) {
        for (int32_t column = 0; column < shape.columns; column += shape.part_columns) {
            for (int32_t row = 0; row < shape.rows && !stream.fault(); row += shape.part_rows) {
                for (int32_t input = inputs.first; input < inputs.end(); input += blocking.input_micro_block) {
                    for (int32_t output = outputs.first; output < outputs.end(); output += shape.micro_block_depth) {
                        read_sub_kernel(part(row, shape.part_rows, shape.rows),
                                        part(column, shape.part_columns, shape.columns), output, input);
                    }
                }
            }
        }
    }

    /// Every other block of outputs goes through the blocks of inputs backwards.
    const char* read() {
        const int32_t input_blocks = (shape.inputs + blocking.input_block - 1) / blocking.input_block;
        for (int32_t block = 0; block * shape.block_depth < shape.outputs; ++block) {
            for (int32_t i = 0; i < input_blocks && !stream.fault(); ++i) {
                const int32_t input = (block % 2 == 0 ? i : input_blocks - 1 - i) * blocking.input_block;
                read_block(part(block * shape.block_depth, shape.block_depth, shape.outputs),
                           part(input, blocking.input_block, shape.inputs));
            }
        }
        return stream.fault();
    }
};

}  // namespace

const char* unpack_for_u85(const Filter& filter, const EncodedFilter& encoded, int32_t core) {
    const Blocking blocking(filter.shape);
    const auto [bytes, size] = encoded.weights[filter.shape.is_fast ? 0 : core];
    if (!filter.shape.is_fast) return Unpacking<WeightStream>{filter, blocking, core, {bytes, size}}.read();
    const FastWeights::Share share = {blocking.weights_per_tap * blocking.tap_group, core, filter.shape.cores};
    return Unpacking<FastWeights>{filter, blocking, core, {bytes, size, share}}.read();
}

}  // namespace weft::ethosu_sim
