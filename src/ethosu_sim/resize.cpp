// U85's resizing, which is TOSA's.
#include "ethosu_sim/operations.h"
#include "ethosu_sim/rows.h"

namespace weft::ethosu_sim {
namespace {

/// The two inputs around an output along one axis, and their weights, which add up to the axis's unit.
struct Neighbours {
    Neighbours(const ethosu::Sampling& sampling, int32_t output, int32_t inputs) {
        const int64_t position = int64_t{output} * sampling.step + sampling.offset;
        const int64_t fraction = (position % sampling.unit + sampling.unit) % sampling.unit;
        const int64_t before = (position - fraction) / sampling.unit;
        for (int i = 0; i < 2; ++i) at[i] = static_cast<int32_t>(std::clamp<int64_t>(before + i, 0, inputs - 1));
        weights[0] = sampling.unit - fraction;
        weights[1] = fraction;
    }

    int32_t nearest() const { return at[weights[1] >= weights[0] ? 1 : 0]; }

    int32_t at[2];
    int64_t weights[2];
};

int64_t sample(const ethosu::Operation& op, const uint8_t* input, const Neighbours& y, const Neighbours& x, int32_t c) {
    if (op.kind == ethosu::Kind::Nearest) return load_element(op.ifm, input, y.nearest(), x.nearest(), c);
    int64_t sum = 0;
    for (int i = 0; i < 2; ++i) {
        for (int j = 0; j < 2; ++j)
            sum += load_element(op.ifm, input, y.at[i], x.at[j], c) * y.weights[i] * x.weights[j];
    }
    return sum;
}

}  // namespace

const char* resize(const ethosu::Operation& op, const Bases& bases, Band& band) {
    // The NPU's sums have 16 bits of fraction, all zeros. `check` has seen that the shift drops them.
    ethosu::Scale scale = op.global_scale;
    scale.shift -= kResizeFraction;
    scale.first_shift -= kResizeFraction;
    while (band.next()) {
        for (int32_t pixel = 0; pixel < band.windows().count; ++pixel) {
            const Neighbours y(op.sampling_y, band.first_row() + pixel / op.ofm.width, op.ifm.height);
            const Neighbours x(op.sampling_x, pixel % op.ofm.width, op.ifm.width);
            for (int32_t c = 0; c < op.ofm.depth; ++c) {
                const int64_t sum = sample(op, bases[op.ifm.region], y, x, c);
                if (const char* fault = band.finish(pixel * op.ofm.depth + c, sum, {0, scale})) return fault;
            }
        }
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
