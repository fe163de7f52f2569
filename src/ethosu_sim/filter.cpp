#include "ethosu_sim/filter.h"

#include "ethosu_sim/rows.h"
#include "ethosu_sim/weight_order.h"

namespace weft::ethosu_sim {
namespace {

constexpr int32_t kSubKernel = 8;

int64_t weight_count(const FilterShape& shape) { return shape.panels() * shape.panel_weights(); }
int64_t weights_size(const FilterShape& shape) { return weight_count(shape) * (shape.is_dense ? 3 : 2); }
int64_t channels_size(const FilterShape& shape) { return shape.outputs * int64_t{sizeof(Channel)}; }

bool fill_lane_scales(const Filter& filter, int32_t panel) {
    const FilterShape& shape = filter.shape;
    if (shape.rounding != ethosu::Rounding::Double && shape.rounding != ethosu::Rounding::Natural) return false;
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

void fill_panels(const Filter& filter) {
    for (int32_t i = 0; i < filter.shape.panels(); ++i) {
        filter.panels[i].has_scales = fill_lane_scales(filter, i);
        filter.panels[i].has_narrow_weights = filter.shape.is_dense && fill_narrow_weights(filter, i);
    }
}

}  // namespace

FilterShape::FilterShape(ethosu::Config config, const ethosu::Operation& operation)
    : product(config.product()),
      macs(config.macs()),
      is_depthwise(operation.kind == ethosu::Kind::Depthwise),
      is_part_kernel_first(operation.part_kernel_first && !is_depthwise),
      has_wide_input(operation.ifm.element_size > 1),
      is_fast(operation.has_fast_weights),
      is_sparse(operation.has_sparse_weights),
      is_dense(!is_depthwise && operation.ofm.height == 1 && operation.ofm.width == 1),
      rounding(operation.rounding),
      scale_format(operation.scale_format),
      rows(operation.y.taps()),
      columns(operation.x.taps()),
      inputs(is_depthwise ? 1 : operation.ifm.depth),
      outputs(operation.ofm.depth),
      part_rows(kSubKernel / operation.y.dilation),
      part_columns(kSubKernel / operation.x.dilation),
      stride_y(operation.y.stride),
      stride_x(operation.x.stride),
      cores(operation.cores),
      block_depth(operation.block_depth),
      micro_block_depth(operation.micro_block_depth) {}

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
    const bool is_u85 = shape.product == ethosu::Product::U85;
    for (int32_t core = 0; core < shape.cores; ++core) {
        if (const char* fault = (is_u85 ? unpack_for_u85 : unpack_for_u55_or_u65)(*this, encoded, core)) return fault;
    }
    const int32_t streams = is_u85 ? 1 : shape.cores;
    for (int32_t c = 0; c < shape.outputs; ++c) {
        channels[c] =
            read_channel(encoded.scales[c % streams].data + c / streams * ethosu::kScaleRecord, shape.scale_format);
    }
    fill_panels(*this);
    return nullptr;
}

void Filter::take(const ethosu::Operation& operation, const uint8_t* region) const {
    std::fill_n(weights, weight_count(shape), 0);
    for (int32_t output = 0; output < shape.outputs; ++output) {
        channels[output] = {0, operation.global_scale};
        for (int32_t input = 0; input < shape.inputs; ++input) {
            set(0, input, output, static_cast<int16_t>(load_element(operation.ifm2, region, 0, output, input)));
        }
    }
    fill_panels(*this);
}

}  // namespace weft::ethosu_sim
