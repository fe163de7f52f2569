#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/operations.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Kind;

/// How many positions under the window of `output` are not padding.
int32_t taps_inside(const ethosu::Window& window, int32_t output, int32_t outputs) {
    const int32_t first = output * window.stride - window.pad_before;
    return std::min(first + window.size, window.covered(outputs)) - std::max<int32_t>(first, 0);
}

/// Ties go away from zero.
int32_t divide(int64_t sum, int64_t count) { return saturate((sum + (sum < 0 ? -count : count) / 2) / count); }

void reduce_window(const ethosu::Operation& op, const int32_t* origin, const Windows& windows, int64_t* sums) {
    const int32_t depth = op.ifm.depth;
    std::fill_n(sums, op.ofm.depth, op.kind == Kind::MaxPool ? INT32_MIN : 0);
    for (int32_t row = 0; row < windows.rows; ++row) {
        for (int32_t column = 0; column < windows.columns; ++column) {
            const int32_t* in = origin + row * windows.row_step + column * windows.column_step;
            if (op.kind == Kind::MaxPool) {
                for (int32_t c = 0; c < depth; ++c) sums[c] = std::max<int64_t>(sums[c], in[c]);
            } else if (op.kind == Kind::AveragePool) {
                for (int32_t c = 0; c < depth; ++c) sums[c] += in[c];
            } else {
                for (int32_t c = 0; c < depth; ++c) sums[0] += in[c];
            }
        }
    }
}

}  // namespace

const char* pool(const ethosu::Operation& op, Band& band) {
    const ethosu::Scale scale = op.has_global_scale ? op.global_scale : ethosu::Scale{};
    const bool divides = op.kind == Kind::AveragePool && op.is_padded();
    while (band.next()) {
        const auto* input = band.load<int32_t>(op.kind == Kind::MaxPool ? INT32_MIN : 0);
        const Windows& windows = band.windows();
        auto* sums = band.spare<int64_t>();
        int32_t* result = band.results();
        for (int32_t pixel = 0; pixel < windows.count; ++pixel) {
            reduce_window(op, input + windows.origins[pixel], windows, sums);
            const int32_t y = band.first_row() + pixel / op.ofm.width, x = pixel % op.ofm.width;
            const int64_t taps = int64_t{taps_inside(op.y, y, op.ofm.height)} * taps_inside(op.x, x, op.ofm.width);
            for (int32_t c = 0; c < op.ofm.depth; ++c) {
                if (!holds(op.accumulator, sums[c])) return kAccumulatorOverflow;
                *result++ = divides ? divide(sums[c], taps) : rescale(sums[c], scale, op.rounding);
            }
        }
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
