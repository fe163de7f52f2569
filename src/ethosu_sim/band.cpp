#include "ethosu_sim/band.h"

#include "ethosu_sim/activation.h"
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
    origins = spare + words(operation.is_elementwise() ? 2 * output_row
                                                       : std::max<int64_t>(pixels * kLanes, 2 * operation.ofm.depth));
    size = origins + words(pixels);
}

Band::Band(const ethosu::Operation& operation, const Bases& bases, uint8_t* memory, int64_t* sums)
    : operation_(operation),
      bases_(bases),
      memory_(memory),
      sums_(keeps_sums(operation) ? sums : nullptr),
      layout_(operation) {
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
    if (operation.initial_sums != ethosu::InitialSums::SecondInput) return;
    const ethosu::FeatureMap& map = operation.ifm2;
    for (int32_t y = 0; y < map.height; ++y) {
        for (int32_t x = 0; x < map.width; ++x) {
            for (int32_t c = 0; c < map.depth; ++c)
                *sums++ = load_element(map, bases[map.region], y, x, c) << 16 >> 16;  // Of 48 bits.
        }
    }
}

const char* Band::finish(int32_t index, int64_t sum, const Channel& channel) const {
    if (!holds(operation_.accumulator, sum)) return "a sum that overflows its accumulator";
    if (sums_ != nullptr) kept_sum(index) = sum;
    if (!operation_.has_output) return nullptr;
    if (operation_.ofm.element_size < 8) {
        results()[index] = rescale(sum + channel.bias, channel.scale, operation_.rounding);
        return nullptr;
    }
    kept_sum(index) += channel.bias;
    return channel.scale.is_one() ? nullptr : "a scaled 64-bit output";
}

bool Band::next() {
    for (int32_t y = 0; y < rows_ && operation_.has_output; ++y) {
        uint8_t* region = bases_[operation_.ofm.region];
        if (operation_.ofm.element_size == 8) {
            store_wide_row(operation_, region, first_row_ + y, &kept_sum(y * layout_.output_row));
            continue;
        }
        int32_t* row = results() + y * layout_.output_row;
        activate(operation_.activation, operation_.ofm.zero_point, bases_[ethosu::kShram], row,
                 static_cast<int32_t>(layout_.output_row));
        store_row(operation_, region, first_row_ + y, row);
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
