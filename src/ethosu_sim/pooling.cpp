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

/// What padding counts as, and what a fresh accumulator holds.
int32_t neutral(Kind kind) { return kind == Kind::MaxPool ? INT32_MIN : kind == Kind::MinPool ? INT32_MAX : 0; }

void reduce_window(const ethosu::Operation& op, const int32_t* origin, const Windows& windows, int64_t* sums) {
    const int32_t depth = op.ifm.depth;
    for (int32_t row = 0; row < windows.rows; ++row) {
        for (int32_t column = 0; column < windows.columns; ++column) {
            const int32_t* in = origin + row * windows.row_step + column * windows.column_step;
            if (op.kind == Kind::MaxPool) {
                for (int32_t c = 0; c < depth; ++c) sums[c] = std::max<int64_t>(sums[c], in[c]);
            } else if (op.kind == Kind::MinPool) {
                for (int32_t c = 0; c < depth; ++c) sums[c] = std::min<int64_t>(sums[c], in[c]);
            } else if (op.kind == Kind::ChannelSum) {
                for (int32_t c = 0; c < depth; ++c) sums[0] += in[c];
            } else {
                for (int32_t c = 0; c < depth; ++c) sums[c] += in[c];
            }
        }
    }
}

/// Returns the row or the column of the first largest value of a window.
int32_t arg_max(Kind kind, const int32_t* origin, const Windows& windows) {
    int32_t largest = *origin, index = 0;
    for (int32_t row = 0; row < windows.rows; ++row) {
        for (int32_t column = 0; column < windows.columns; ++column) {
            const int32_t value = origin[row * windows.row_step + column * windows.column_step];
            if (value <= largest) continue;
            largest = value;
            index = kind == Kind::ArgMaxY ? row : column;
        }
    }
    return index;
}

Channel channel_of(const ethosu::Operation& op, const Bases& bases, int32_t c) {
    const ethosu::Extent& records = op.scales[0];
    if (op.kind == Kind::ArgMaxX || op.kind == Kind::ArgMaxY) return {};  // Their scale only drops the largest value.
    if (records.size() == 0) return {0, op.has_global_scale ? op.global_scale : ethosu::Scale{}};
    return read_channel(bases[records.region] + records.begin + c * ethosu::kScaleRecord, op.scale_format);
}

const char* pool_pixel(const ethosu::Operation& op, const Bases& bases, const Band& band, const int32_t* input,
                       int32_t pixel) {
    const Windows& windows = band.windows();
    const int32_t depth = op.ofm.depth;
    const int32_t* origin = input + windows.origins[pixel];
    auto* sums = band.spare<int64_t>();
    for (int32_t c = 0; c < depth; ++c) sums[c] = band.initial_sum(pixel * depth + c, neutral(op.kind));
    if (op.kind == Kind::ArgMaxX || op.kind == Kind::ArgMaxY) {
        for (int32_t c = 0; c < depth; ++c) sums[c] = arg_max(op.kind, origin + c, windows);
    } else if (op.kind != Kind::Accumulators) {
        reduce_window(op, origin, windows, sums);
    }
    const int32_t y = band.first_row() + pixel / op.ofm.width, x = pixel % op.ofm.width;
    const int64_t taps = int64_t{taps_inside(op.y, y, op.ofm.height)} * taps_inside(op.x, x, op.ofm.width);
    for (int32_t c = 0; c < depth; ++c) {
        const int64_t sum = op.divides && holds(op.accumulator, sums[c]) ? divide(sums[c], taps) : sums[c];
        if (const char* fault = band.finish(pixel * depth + c, sum, channel_of(op, bases, c))) return fault;
    }
    return nullptr;
}

}  // namespace

const char* pool(const ethosu::Operation& op, const Bases& bases, Band& band) {
    while (band.next()) {
        const auto* input = band.load<int32_t>(neutral(op.kind));
        for (int32_t pixel = 0; pixel < band.windows().count; ++pixel) {
            if (const char* fault = pool_pixel(op, bases, band, input, pixel)) return fault;
        }
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
