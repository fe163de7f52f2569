#include <bit>

#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/operations.h"
#include "ethosu_sim/rows.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Kind;

/// An operand for row `y` of the output, broadcast to its width and depth.
void load_operand(const ethosu::Operation& op, const ethosu::FeatureMap& map, const Bases& bases, int32_t y,
                  int32_t* values) {
    const int32_t width = op.ofm.width, depth = op.ofm.depth;
    if (map.region == ethosu::kNowhere) {
        const int spare = 32 - 8 * map.element_size;
        const uint32_t top = static_cast<uint32_t>(op.scalar) << spare;
        const int32_t scalar = map.is_signed ? static_cast<int32_t>(top) >> spare : static_cast<int32_t>(top >> spare);
        std::fill_n(values, width * depth, scalar - map.zero_point);
        return;
    }
    load_row(map, bases[map.region], map.height == 1 ? 0 : y, values);
    if (map.depth < depth) {
        for (int32_t x = map.width - 1; x >= 0; --x) std::fill_n(values + x * depth, depth, int32_t{values[x]});
    }
    for (int32_t x = map.width; x < width; ++x) std::copy_n(values, depth, values + x * depth);
}

/// `rescale` for many values, with its two offsets worked out once.
struct Scaler {
    explicit Scaler(const ethosu::OperandScale& by)
        : scale(by.scale),
          offsets{rounding_offset(false, scale, by.rounding), rounding_offset(true, scale, by.rounding)} {}

    int32_t result(int64_t value) const { return multiply_and_shift(value, scale, offsets[value < 0]); }
    /// It is not saturated. A 32-bit operand meets a factor of at most 31 bits, so the sum cannot overflow.
    int64_t operand(int64_t value) const { return (value * scale.factor + offsets[value < 0]) >> scale.shift; }

    ethosu::Scale scale;
    int64_t offsets[2];
};

struct Row {
    const ethosu::Operation& op;
    const int32_t* a;
    const int32_t* b;
    int32_t* results;

    /// Scales the operands, applies `function`, and scales its result.
    template <typename Function>
    void map(Function function) const {
        const Scaler first(op.kind == Kind::LeakyRelu ? ethosu::OperandScale{} : op.first), second(op.second);
        const Scaler last({op.global_scale, op.rounding});
        const bool wraps = op.wraps && op.global_scale.is_one();
        for (int32_t i = 0, end = op.ofm.width * op.ofm.depth; i < end; ++i) {
            const int64_t value = function(first.operand(a[i]), second.operand(b[i]));
            results[i] = wraps ? static_cast<int32_t>(value) : last.result(value);
        }
    }
};

/// These are rare, and share one loop. `fault` is set where the hardware's result is not documented.
int64_t evaluate(const ethosu::Operation& op, int64_t a, int64_t b, const char*& fault) {
    const auto refuse = [&](const char* what) {
        fault = what;
        return 0;
    };
    const bool is_shift = op.kind >= Kind::ShiftRight && op.kind <= Kind::LogicalShiftRight;
    if (is_shift && (b < 0 || b > (op.kind == Kind::ShiftRight ? 63 : 31)))
        return refuse("a shift by a count that is out of range");
    switch (op.kind) {
        case Kind::LeakyRelu: return a < 0 ? b : Scaler(op.first).operand(a);
        case Kind::Absolute: return a < 0 ? -a : a;
        case Kind::LeadingZeros: return std::countl_zero(static_cast<uint32_t>(a));
        case Kind::ShiftRight: return rescale(a, {1, static_cast<uint8_t>(b)}, op.rounding);
        case Kind::ShiftLeft: return op.wraps || fits(a << b, 32) ? a << b : refuse("a left shift that overflows");
        case Kind::LogicalShiftRight: return (a & ((int64_t{1} << 8 * op.ifm.element_size) - 1)) >> b;
        case Kind::Divide: return b != 0 ? a / b : refuse("a division by zero");
        case Kind::Equal: return -int64_t{a == b};
        case Kind::NotEqual: return -int64_t{a != b};
        case Kind::GreaterEqual: return -int64_t{a >= b};
        case Kind::Greater: return -int64_t{a > b};
        case Kind::And: return a & b;
        case Kind::Or: return a | b;
        case Kind::Xor: return a ^ b;
        case Kind::AndNot: return a & ~b;
        default: return ~a;
    }
}

const char* compute(const Row& row) {
    const char* fault = nullptr;
    switch (row.op.kind) {
        case Kind::Multiply: row.map([](int64_t a, int64_t b) { return a * b; }); break;
        case Kind::Add: row.map([](int64_t a, int64_t b) { return a + b; }); break;
        case Kind::Subtract: row.map([](int64_t a, int64_t b) { return a - b; }); break;
        case Kind::Minimum: row.map([](int64_t a, int64_t b) { return std::min(a, b); }); break;
        case Kind::Maximum: row.map([](int64_t a, int64_t b) { return std::max(a, b); }); break;
        default: row.map([&](int64_t a, int64_t b) { return evaluate(row.op, a, b, fault); });
    }
    return fault;
}

}  // namespace

const char* combine(const ethosu::Operation& op, const Bases& bases, Band& band) {
    const int32_t count = op.ofm.width * op.ofm.depth;
    auto* first = band.spare<int32_t>();
    int32_t* second = op.is_binary() ? first + count : first;
    while (band.next()) {
        for (int32_t y = 0; y < band.windows().count / op.ofm.width; ++y) {
            load_operand(op, op.ifm, bases, band.first_row() + y, first);
            if (op.is_binary()) load_operand(op, op.ifm2, bases, band.first_row() + y, second);
            Row row{op, first, second, band.results() + y * count};
            if (op.swaps_operands) std::swap(row.a, row.b);
            if (const char* fault = compute(row)) return fault;
        }
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
