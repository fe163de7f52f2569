// Symbolic bounds on floats that are not NaN, as whole numbers of `Spans::kFloatUnits`.
#include <cmath>

#include "compiler/index/real_range.h"
#include "compiler/index/span_arithmetic.h"
#include "compiler/index/spans.h"

namespace weft::index {
namespace {

constexpr int64_t kUnits = Spans::kFloatUnits;
constexpr int64_t kExact = 1 << 24;  // An f32 holds every whole number up to this.

/// The whole multiples of `size` on either side.
Span coarse(const Span& span, int64_t size) {
    return {span.low ? End(*span.low / size) : std::nullopt,
            span.high ? End(ceil_div(*span.high, size)) : std::nullopt};
}

/// Rounding crosses no number that an f32 holds, and moves any other by less than a part in 2^20.
Sym above_rounding(Sym end) {
    const auto is_held = [&](Sym value) { return at_most(max(value, -value), end.algebra->number(kExact)); };
    const Sym whole = ceil_div(end, kUnits);
    const Sym widened = select(is_held(whole), whole, whole + max(whole, -whole) / (1 << 20)) * kUnits;
    return whole * kUnits == end ? widened : select(is_held(end), end, widened);
}

Span rounded(const Span& span) {
    return {span.low ? End(-above_rounding(-*span.low)) : std::nullopt,
            span.high ? End(above_rounding(*span.high)) : std::nullopt};
}

/// `slack` is a share of the value.
Span around(Algebra& algebra, double value, double slack) {
    if (!(std::fabs(value) <= INT32_MAX)) return {};
    const double margin = std::fabs(value) * slack;
    return {algebra.number(static_cast<int64_t>(std::floor((value - margin) * kUnits))),
            algebra.number(static_cast<int64_t>(std::ceil((value + margin) * kUnits)))};
}

Span product(const Span& a, const Span& b) { return rounded(coarse(corners(Op::Mul, a, b), kUnits)); }

/// Only the reciprocal of a power of two is exact on every device.
Span reciprocal(Algebra& algebra, Expr divisor) {
    const auto constant = algebra.exprs.constant_of(divisor);
    if (!constant) return {};
    int exponent = 0;
    const bool is_power = std::fabs(std::frexp(constant->as_float(), &exponent)) == 0.5;
    return around(algebra, 1 / constant->as_float(), is_power ? 0 : 0x1p-20);
}

}  // namespace

Span Spans::of_float_cast(const graph::Node& node) {
    // A NaN gives 0, and the cast goes toward 0 and saturates.
    const Span span = hull(of(node.operands[0]), point(algebra_.number(0)));
    return {is_unsigned(node.type) ? End(algebra_.number(0))
            : span.low             ? End(ceil_div(*span.low, kUnits))
                                   : std::nullopt,
            span.high ? End(*span.high / kUnits) : std::nullopt};
}

Span Spans::of_float_extremum(const graph::Node& node) {
    Span span = hull(of(node.operands[0]), of(node.operands[1]));
    // With a NaN the result may be either operand, so one limits the other only if it is surely a number.
    End end;
    for (const Expr operand : node.operands) {
        if (real_range(algebra_, operand).may_be_nan) continue;
        const Span limit = of(operand);
        end = node.op == Op::Min ? either(end, limit.high, min) : either(end, limit.low, max);
    }
    if (end) (node.op == Op::Min ? span.high : span.low) = end;
    return span;
}

Span Spans::of_float(const graph::Node& node) {
    if (is_half(node.type)) return {};
    const ExprList& operands = node.operands;
    switch (node.op) {
        case Op::Const: return around(algebra_, Scalar{node.type, node.immediate}.as_float(), 0);
        case Op::Read: return of_read(node);
        case Op::Cast:
            return rounded(scaled(of(operands[0]), is_float(algebra_.exprs.type_of(operands[0])) ? 1 : kUnits));
        case Op::Neg: return scaled(of(operands[0]), -1);
        case Op::Add: return rounded(of(operands[0]) + of(operands[1]));
        case Op::Sub: return rounded(of(operands[0]) + scaled(of(operands[1]), -1));
        case Op::Mul: return product(of(operands[0]), of(operands[1]));
        case Op::Div: return product(of(operands[0]), reciprocal(algebra_, operands[1]));
        case Op::Floor: return scaled(quotient(of(operands[0]), point(algebra_.number(kUnits))), kUnits);
        case Op::Ceil:
        case Op::Trunc:
        case Op::Round: return scaled(coarse(of(operands[0]), kUnits), kUnits);
        case Op::Select: return hull(of(operands[1]), of(operands[2]));
        case Op::Min:
        case Op::Max: return of_float_extremum(node);
        default: return {};
    }
}

}  // namespace weft::index
