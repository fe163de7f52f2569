#include <bit>

#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/operations.h"
#include "ethosu_sim/rows.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Kind;
using ethosu::OperandScaling;

/// The second operand for row `y` of the output, broadcast to its width and depth.
void load_second(const ethosu::Operation& op, const Bases& bases, int32_t y, int32_t* values) {
    const ethosu::FeatureMap& map = op.ifm2;
    const int32_t width = op.ofm.width, depth = op.ofm.depth;
    if (op.has_scalar) {
        std::fill_n(values, width * depth, op.scalar - map.zero_point);
        return;
    }
    load_row(map, bases[map.region], map.height == 1 ? 0 : y, values);
    if (map.depth < depth) {
        for (int32_t x = map.width - 1; x >= 0; --x) std::fill_n(values + x * depth, depth, int32_t{values[x]});
    }
    for (int32_t x = map.width; x < width; ++x) std::copy_n(values, depth, values + x * depth);
}

struct Row {
    const int32_t* a;
    const int32_t* b;
    int32_t* results;
    int32_t count;

    template <typename Function>
    void map(Function function) const {
        for (int32_t i = 0, end = count; i < end; ++i) results[i] = function(int64_t{a[i]}, int64_t{b[i]});
    }
};

/// Brings both operands to one scale, and passes their sum or difference to `finish`.
template <typename Finish>
void add(const ethosu::Operation& op, const Row& row, Finish finish) {
    const int64_t sign = op.kind == Kind::Add ? 1 : -1;
    // Where one operand has a full scale, the other is taken to have been shifted left by `headroom` and halved.
    const int headroom = op.ifm.element_size == 1 ? 20 : 15;
    const auto scaled = [scale = op.first_scale, rounding = op.operand_rounding, headroom](int64_t value) -> int64_t {
        return rescale(value, scale, rounding, 31 - headroom);
    };
    if (op.operand_scaling == OperandScaling::First) {
        row.map([=](int64_t a, int64_t b) { return finish(scaled(a) + sign * (b << (headroom - 1))); });
    } else if (op.operand_scaling == OperandScaling::Second) {
        row.map([=](int64_t a, int64_t b) { return finish((a << (headroom - 1)) + sign * scaled(b)); });
    } else {
        const int64_t first = op.first_scale.factor & 0xFFFF, second = sign * op.second_scale.factor;
        row.map([=](int64_t a, int64_t b) { return finish(a * first + b * second); });
    }
}

const char* shift(const ethosu::Operation& op, const Row& row) {
    const char* fault = nullptr;
    row.map([&](int64_t value, int64_t count) -> int32_t {
        if (count < 0 || count > (op.kind == Kind::ShiftRight ? 63 : 31)) {
            fault = "a shift by a count that is out of range";
            return 0;
        }
        if (op.kind == Kind::ShiftRight) return rescale(value, {1, static_cast<uint8_t>(count)}, op.rounding);
        if (!fits(value << count, 32)) fault = "a left shift that overflows";
        return static_cast<int32_t>(value << count);
    });
    return fault;
}

const char* compute(const ethosu::Operation& op, const Row& row) {
    ethosu::Scale scale = op.has_global_scale ? op.global_scale : ethosu::Scale{};
    if (op.ifm.element_size == 4) scale.factor = 1;  // The multiplier is too narrow; the shift still applies.
    const auto finish = [scale, rounding = op.rounding](int64_t value) { return rescale(value, scale, rounding); };
    switch (op.kind) {
        case Kind::Multiply: row.map([=](int64_t a, int64_t b) { return finish(a * b); }); break;
        case Kind::Minimum: row.map([](int64_t a, int64_t b) { return std::min(a, b); }); break;
        case Kind::Maximum: row.map([](int64_t a, int64_t b) { return std::max(a, b); }); break;
        case Kind::LeakyRelu: row.map([=](int64_t a, int64_t) { return a < 0 ? finish(a) : a; }); break;
        case Kind::Absolute: row.map([=](int64_t a, int64_t) { return finish(a < 0 ? -a : a); }); break;
        case Kind::LeadingZeros:
            row.map([](int64_t a, int64_t) { return std::countl_zero(static_cast<uint32_t>(a)); });
            break;
        case Kind::ShiftRight:
        case Kind::ShiftLeft: return shift(op, row);
        default: add(op, row, finish);
    }
    return nullptr;
}

}  // namespace

const char* combine(const ethosu::Operation& op, const Bases& bases, Band& band) {
    const int32_t count = op.ofm.width * op.ofm.depth;
    while (band.next()) {
        const auto* input = band.load<int32_t>();
        for (int32_t y = 0; y < band.windows().count / op.ofm.width; ++y) {
            Row row{input + y * count, input + y * count, band.results() + y * count, count};
            if (op.is_binary()) {
                load_second(op, bases, band.first_row() + y, band.spare<int32_t>());
                (op.swaps_operands ? row.a : row.b) = band.spare<int32_t>();
            }
            if (const char* fault = compute(op, row)) return fault;
        }
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
