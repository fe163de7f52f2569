#include "ethosu_sim/band.h"

#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/rows.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Upscale;

/// Elements of input and of output in a band, where a row is no larger: both then stay in the nearest caches.
constexpr int64_t kBandElements = 8192;

/// Spreads the pixels at the start of `row` over `width` positions.
template <typename T>
void upscale_row(T* row, int32_t width, int32_t depth, Upscale upscale) {
    for (int32_t x = width - 1; x > 0; --x) {
        if (upscale == Upscale::Zeros && x % 2 != 0) {
            std::fill_n(row + x * depth, depth, 0);
        } else {
            std::copy_n(row + x / 2 * depth, depth, row + x * depth);
        }
    }
}

}  // namespace

BandLayout::BandLayout(const ethosu::Operation& operation)
    : input_row(int64_t{operation.x.span(operation.ofm.width)} * operation.ifm.depth),
      output_row(int64_t{operation.ofm.width} * operation.ofm.depth) {
    const int64_t row = std::max({input_row * operation.y.stride, output_row, int64_t{operation.ofm.width} * kLanes});
    rows = static_cast<int32_t>(std::clamp<int64_t>(kBandElements / row, 1, operation.ofm.height));
    const int64_t pixels = int64_t{rows} * operation.ofm.width;
    const auto words = [](int64_t count) { return round_up(4 * count, kAlignment); };
    results = words(operation.y.span(rows) * input_row + kLanes);
    spare = results + words(rows * output_row);
    origins =
        spare + words(operation.is_binary() ? output_row : std::max<int64_t>(pixels * kLanes, 2 * operation.ofm.depth));
    size = origins + words(pixels);
}

Band::Band(const ethosu::Operation& operation, const Bases& bases, uint8_t* memory)
    : operation_(operation), bases_(bases), memory_(memory), layout_(operation) {
    const int32_t depth = operation.ifm.depth;
    const auto input_row = static_cast<int32_t>(layout_.input_row);
    auto* origins = reinterpret_cast<int32_t*>(memory + layout_.origins);
    windows_ = {.origins = origins,
                .rows = operation.y.taps(),
                .row_step = operation.y.dilation * input_row,
                .columns = operation.x.taps(),
                .column_step = operation.x.dilation * depth,
                .pairs = (depth + 1) / 2};
    for (int32_t y = 0; y < layout_.rows; ++y) {
        for (int32_t x = 0; x < operation.ofm.width; ++x) {
            *origins++ = y * operation.y.stride * input_row + x * operation.x.stride * depth;
        }
    }
}

bool Band::next() {
    for (int32_t y = 0; y < rows_; ++y) {
        store_row(operation_, bases_[ethosu::kShram], bases_[operation_.ofm.region], first_row_ + y,
                  results() + y * layout_.output_row);
    }
    first_row_ += rows_;
    rows_ = std::min(layout_.rows, operation_.ofm.height - first_row_);
    windows_.count = rows_ * operation_.ofm.width;
    return rows_ > 0;
}

template <typename T>
const T* Band::load(T padding) const {
    const ethosu::Operation& op = operation_;
    const int32_t height = op.y.covered(op.ofm.height), width = op.x.covered(op.ofm.width), depth = op.ifm.depth;
    const int32_t top = first_row_ * op.y.stride - op.y.pad_before;
    T* row = reinterpret_cast<T*>(memory_);
    for (int32_t y = top; y < top + op.y.span(rows_); ++y, row += layout_.input_row) {
        if (y < 0 || y >= height) {
            std::fill_n(row, layout_.input_row, padding);
            continue;
        }
        T* inside = std::fill_n(row, op.x.pad_before * depth, padding);
        if (op.upscale == Upscale::None) {
            load_row(op.ifm, bases_[op.ifm.region], y, inside);
        } else if (op.upscale == Upscale::Zeros && y % 2 != 0) {
            std::fill_n(inside, width * depth, 0);
        } else {
            load_row(op.ifm, bases_[op.ifm.region], y / 2, inside);
            upscale_row(inside, width, depth, op.upscale);
        }
        std::fill_n(inside + width * depth, op.x.pad_after * depth, padding);
    }
    std::fill_n(row, kLanes, 0);
    return reinterpret_cast<const T*>(memory_);
}

template const int16_t* Band::load(int16_t) const;
template const int32_t* Band::load(int32_t) const;

}  // namespace weft::ethosu_sim
