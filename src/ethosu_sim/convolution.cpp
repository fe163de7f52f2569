#include <string.h>

#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/operations.h"

namespace weft::ethosu_sim {
namespace {

int32_t scale_sum(const Filter& filter, int32_t channel, int64_t sum) {
    return rescale(sum + filter.channels[channel].bias, filter.channels[channel].scale, filter.shape.rounding);
}

bool takes_nine_bits(const ethosu::FeatureMap& map) {
    const int32_t zero = map.zero_point + (map.is_signed ? 128 : 0);
    return map.element_size == 1 && zero >= 0 && zero <= 255;
}

/// Whether inputs and weights take 9 bits each, and so few of their products are summed that 32 bits hold them.
bool suits_lanes(const ethosu::Operation& op, const FilterShape& shape) {
    return takes_nine_bits(op.ifm) && (!op.has_weights_in_ifm2 || takes_nine_bits(op.ifm2)) && !keeps_sums(op) &&
           shape.panel_weights() / kLanes <= INT32_MAX / 255 / 255;
}

void convolve_in_lanes(const Filter& filter, const LaneKernels& kernels, const Band& band) {
    const FilterShape& shape = filter.shape;
    const auto* input = band.load<int16_t>();
    auto* sums = band.spare<int32_t>();
    Windows windows = band.windows();
    if (!shape.is_depthwise && windows.column_step == 2 * windows.pairs) {  // A row of taps is one run.
        windows.pairs *= windows.columns;
        windows.columns = 1;
    }
    for (int32_t panel = 0; panel < shape.panels(); ++panel) {
        const int32_t first = panel * kLanes, lanes = std::min(kLanes, shape.outputs - first);
        if (shape.is_depthwise) {
            kernels.depthwise(input + first, windows, filter.weights_of(panel), sums);
        } else if (filter.panels[panel].has_narrow_weights) {
            kernels.narrow_convolution(input, windows, filter.narrow_weights_of(panel), sums);
        } else {
            kernels.convolution(input, windows, filter.weights_of(panel), sums);
        }
        const bool is_scaled = filter.panels[panel].has_scales;
        if (is_scaled) kernels.scale(filter.panels[panel].scales, sums, windows.count);
        for (int32_t pixel = 0; pixel < windows.count; ++pixel) {
            const int32_t* from = sums + pixel * kLanes;
            int32_t* to = band.results() + pixel * shape.outputs + first;
            if (is_scaled && lanes == kLanes) {
                memcpy(to, from, kLanes * sizeof(int32_t));
                continue;
            }
            for (int32_t i = 0; i < lanes; ++i) to[i] = is_scaled ? from[i] : scale_sum(filter, first + i, from[i]);
        }
    }
}

/// Adds one window's products to the first `lanes` of a panel's sums.
void accumulate_wide(const Filter& filter, int32_t panel, int32_t lanes, const int32_t* origin, const Windows& windows,
                     int64_t* sums) {
    const FilterShape& shape = filter.shape;
    for (int32_t tap = 0; tap < shape.rows * shape.columns; ++tap) {
        const int32_t* in = origin + tap / shape.columns * windows.row_step + tap % shape.columns * windows.column_step;
        for (int32_t c = 0; c < shape.inputs; ++c) {
            const int16_t* weights = filter.weights_of(panel) + shape.position(tap, c, 0);
            if (shape.is_depthwise) {
                for (int32_t i = 0; i < lanes; ++i) sums[i] += int64_t{in[panel * kLanes + i]} * weights[i];
            } else {
                for (int32_t i = 0; i < lanes; ++i) sums[i] += int64_t{in[c]} * weights[2 * i];
            }
        }
    }
}

const char* convolve_wide(const Filter& filter, const Band& band) {
    const auto* input = band.load<int32_t>();
    const Windows& windows = band.windows();
    for (int32_t pixel = 0; pixel < windows.count; ++pixel) {
        for (int32_t panel = 0; panel < filter.shape.panels(); ++panel) {
            const int32_t first = panel * kLanes, lanes = std::min(kLanes, filter.shape.outputs - first);
            int64_t sums[kLanes] = {};
            accumulate_wide(filter, panel, lanes, input + windows.origins[pixel], windows, sums);
            for (int32_t i = 0; i < lanes; ++i) {
                const int32_t index = pixel * filter.shape.outputs + first + i;
                const int64_t sum = sums[i] + band.initial_sum(index);
                if (const char* fault = band.finish(index, sum, filter.channels[first + i])) return fault;
            }
        }
    }
    return nullptr;
}

}  // namespace

const char* convolve(const ethosu::Operation& operation, const Filter& filter, const LaneKernels* kernels, Band& band) {
    while (band.next()) {
        if (kernels && suits_lanes(operation, filter.shape)) {
            convolve_in_lanes(filter, *kernels, band);
        } else if (const char* fault = convolve_wide(filter, band)) {
            return fault;
        }
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
