#include "compiler/index/spans.h"

#include <algorithm>
#include <cmath>

namespace weft::index {
namespace {

using graph::Node;
using End = std::optional<Sym>;

template <typename Combine>
End both(const End& a, const End& b, Combine combine) {
    return a && b ? End(combine(*a, *b)) : std::nullopt;
}

template <typename Combine>
End either(const End& a, const End& b, Combine combine) {
    return a && b ? End(combine(*a, *b)) : a ? a : b;
}

Span point(Sym value) { return {value, value}; }
bool is_point(const Span& span) { return span.low && span.low == span.high; }
bool is_at_least(const Span& span, int64_t limit) {
    return span.low && proves_at_most(span.low->algebra->number(limit), *span.low);
}

Span operator+(const Span& a, const Span& b) {
    const auto add = [](Sym x, Sym y) { return x + y; };
    return {both(a.low, b.low, add), both(a.high, b.high, add)};
}

Span scaled(const Span& span, int64_t factor) {
    const auto scale = [&](const End& end) { return end ? End(*end * factor) : std::nullopt; };
    return factor < 0 ? Span{scale(span.high), scale(span.low)} : Span{scale(span.low), scale(span.high)};
}

/// For an operation that is monotonic in each operand.
Span corners(Op op, const Span& a, const Span& b) {
    if (!a.low || !a.high || !b.low || !b.high) return {};
    Algebra& algebra = *a.low->algebra;
    const auto at = [&](Sym x, Sym y) { return Sym{&algebra, algebra.op(op, {x.expr, y.expr})}; };
    if (is_point(b) && is_at_least(b, 0)) return {at(*a.low, *b.low), at(*a.high, *b.low)};
    if (op == Op::Mul && is_point(a) && is_at_least(a, 0)) return {at(*a.low, *b.low), at(*a.low, *b.high)};
    return hull(hull(point(at(*a.low, *b.low)), point(at(*a.low, *b.high))),
                hull(point(at(*a.high, *b.low)), point(at(*a.high, *b.high))));
}

Span quotient(const Span& a, const Span& b) {
    if (is_point(b) && is_at_least(b, 0)) {
        const auto divide = [](Sym x, Sym y) { return x / y; };
        return {both(a.low, b.low, divide), both(a.high, b.low, divide)};
    }
    if (is_point(b) || is_at_least(b, 1)) return corners(Op::Div, a, b);
    return hull(a, scaled(a, -1));
}

Span remainder(Algebra& algebra, const Span& a, const Span& b) {
    const Sym zero = algebra.number(0);
    Span span = hull(point(zero), b + Span{zero + 1, zero - 1});
    // The dividend counts only where it does not move with a variable: the bounds of a tile stay simple.
    if (is_at_least(a, 0) && a.high && algebra.variables_of(a.high->expr).empty()) {
        span.high = either(span.high, End(max(*a.high, zero)), min);
    }
    return span;
}

Span of_interval(Algebra& algebra, Interval range, Type type) {
    // The limits of a 32-bit type are no help, and saying so gives the better message.
    const Interval limits = bits_of(type) < 32 ? Interval{} : Interval::of(type == Type::Index ? Type::I32 : type);
    return {range.low > limits.low || range.low == 0 ? End(algebra.number(range.low)) : std::nullopt,
            range.high < limits.high ? End(algebra.number(range.high)) : std::nullopt};
}

/// What is left of an exact span once the value has wrapped to `type`.
Span wrapped(Algebra& algebra, const Span& exact, Type type) {
    if (!exact.low || !exact.high) return {};
    // For the 64-bit types any limits do that are far from i32's and safe to compute with.
    const Interval limits =
        bits_of(type) < 64 ? Interval::of(type) : Interval{is_signed(type) ? -(1LL << 61) : 0, 1LL << 61};
    const Sym low = algebra.number(limits.low);
    const Sym high = algebra.number(limits.high);
    const Expr fits = algebra.op(Op::And, {at_most(low, *exact.low), at_most(*exact.high, high)});
    if (fits == algebra.boolean(false)) return {};
    return {select(fits, *exact.low, low), select(fits, *exact.high, high)};
}

/// Rounding to f32 moves no whole number up to 2^24, and no i32 by more than 128.
Span rounded(const Span& span) {
    const auto widen = [](const End& end, int64_t direction) -> End {
        if (!end) return std::nullopt;
        return select(at_most(max(*end, -*end), end->algebra->number(1 << 24)), *end,
                      *end + max(*end, -*end) / (1 << 20) * direction);
    };
    return {widen(span.low, -1), widen(span.high, 1)};
}

/// Writes x as k * (x / k) + x % k wherever x % k stands beside it, so that `x - x % 2` is never negative.
Linear separate_remainders(Algebra& algebra, const Linear& form) {
    Linear result = form;
    for (const Term& term : form.terms) {
        const Node& node = algebra.exprs[term.atom];
        const int64_t factor = node.op == Op::Rem ? result.factor_of(node.operands[0]) : 0;
        const auto divisor = factor != 0 ? Sym{&algebra, node.operands[1]}.number() : std::nullopt;
        if (!divisor) continue;
        result.add({{{node.operands[0], 1}}}, -factor);
        result.add((Sym{&algebra, node.operands[0]} / *divisor * *divisor).linear(), factor);
        result.add({{{term.atom, 1}}}, factor);
    }
    return result;
}

}  // namespace

Span hull(const Span& a, const Span& b) { return {both(a.low, b.low, min), both(a.high, b.high, max)}; }

Spans::Spans(Algebra& algebra, const ExprList& variables, const Box& box) : algebra_(algebra) {
    for (size_t i = 0; i < variables.size(); ++i) bind(variables[i], {box[i].low, box[i].high});
}

Span Spans::of(const Span& span) {
    return {span.low ? of(span.low->expr).low : std::nullopt, span.high ? of(span.high->expr).high : std::nullopt};
}

Span Spans::over(Expr expr, const std::vector<graph::Range>& ranges) {
    Span span = point({&algebra_, expr});
    for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
        Spans inner(algebra_);
        inner.bind(range->variable, {inner.of(range->begin).low, inner.of((Sym{&algebra_, range->end} - 1).expr).high});
        span = inner.of(span);
    }
    return of(span);
}

Span Spans::of(Expr expr) {
    if (const auto found = memo_.find(expr); found != memo_.end()) return found->second;
    const Node& node = algebra_.exprs[expr];
    Span span;
    if (node.type != Type::Index) {
        span = is_float(node.type) ? of_float(node) : of_value(expr);
    } else if (algebra_.linear(expr).factor_of(expr) == 0) {
        span = of_sum(algebra_.linear(expr));
    } else {
        span = node.op == Op::Variable ? point({&algebra_, expr}) : of_operation(node);
        const Span known = of_interval(algebra_, algebra_.range(expr), Type::Index);
        span = {span.low ? span.low : known.low, span.high ? span.high : known.high};
    }
    return memo_[expr] = span;
}

Span Spans::of_sum(const Linear& form) {
    const Linear separated = separate_remainders(algebra_, form);
    Span span = point(algebra_.number(separated.constant));
    for (const Term& term : separated.terms) span = span + scaled(of(term.atom), term.factor);
    return span;
}

/// As if the operation could not wrap.
Span Spans::of_operation(const Node& node) {
    const Span a = of(node.operands[node.op == Op::Select || node.op == Op::If ? 1 : 0]);
    const Span b = of(node.operands[node.op == Op::If ? 2 : node.operands.size() - 1]);
    const bool is_shift = node.op == Op::Shl || node.op == Op::Shr;
    if (is_shift && !(is_point(b) || algebra_.range(node.operands[1]).within({0, bits_of(node.type) - 1}))) return {};
    if (node.op == Op::Cast) return a;
    if (node.op < Op::Eq && is_point(a) && is_point(b)) {
        return point({&algebra_, algebra_.rebuild({node.op, Type::Index}, {a.low->expr, b.low->expr})});
    }
    switch (node.op) {
        case Op::Neg: return scaled(a, -1);
        case Op::Abs: return {algebra_.number(0), hull(a, scaled(a, -1)).high};
        case Op::Add: return a + b;
        case Op::Sub: return a + scaled(b, -1);
        case Op::Mul:
        case Op::Shl:
        case Op::Shr: return corners(node.op, a, b);
        case Op::Div: return quotient(a, b);
        case Op::CeilDiv: return scaled(quotient(scaled(a, -1), b), -1);
        case Op::Rem: return remainder(algebra_, a, b);
        case Op::Min: return {both(a.low, b.low, min), either(a.high, b.high, min)};
        case Op::Max: return {either(a.low, b.low, max), both(a.high, b.high, max)};
        case Op::If: return hull(a, b);
        case Op::Select: {
            const Span condition = of(node.operands[0]);
            if (!is_point(condition)) return hull(a, b);
            const auto choose = [&](Sym x, Sym y) { return select(at_most(algebra_.number(1), *condition.low), x, y); };
            return {both(a.low, b.low, choose), both(a.high, b.high, choose)};
        }
        case Op::And: {
            // A mask that may turn out negative bounds nothing, and then fails the run's checks.
            const Span& mask = is_at_least(b, 0) || is_point(b) ? b : a;
            if (!mask.low || !mask.high) return {};
            const Sym zero = algebra_.number(0);
            const Expr usable = at_most(zero, *mask.low);
            return {select(usable, zero, zero + INT32_MIN), select(usable, *mask.high, zero + INT32_MAX)};
        }
        default: return {};
    }
}

Span Spans::of_read(const Node& node) {
    const graph::Stage& stage = algebra_.stages[node.stage()];
    if (stage.kind != graph::StageKind::Pure) return {};
    Spans inner(algebra_);
    for (size_t axis = 0; axis < stage.rank; ++axis) {
        if (algebra_.depends_on(stage.value, stage.variables[axis]))
            inner.bind(stage.variables[axis], of(node.operands[axis]));
    }
    auto& known = algebra_.stage_spans;
    if (!known.contains(stage.value)) known[stage.value] = Spans(algebra_).of(stage.value);
    return inner.of(known[stage.value]);
}

Span Spans::of_value(Expr expr) {
    const Node& node = algebra_.exprs[expr];
    if (algebra_.is_exact(expr)) {
        const ExprList& variables = algebra_.variables_of(expr);
        const auto stays = [&](Expr variable) {
            return of(variable).low == Sym{&algebra_, variable} && is_point(of(variable));
        };
        if (std::all_of(variables.begin(), variables.end(), stays)) return point(algebra_.sym(expr));
    }
    Span span;
    if (node.op == Op::Read) {
        span = of_read(node);
    } else if (node.op == Op::Reduce && node.reduction() >= graph::Reduction::ArgMin) {
        const graph::Range range = node.ranges()[0];
        span = over(range.variable, {range});
        if (algebra_.range(expr).low < 0) {
            // The first index, unless the range is empty.
            const End length = of((Sym{&algebra_, range.end} - Sym{&algebra_, range.begin}).expr).low;
            const Sym none = algebra_.number(-1);
            span.low = both(span.low, length,
                            [&](Sym low, Sym n) { return select(at_most(none + 2, n), low, min(low, none)); });
            span.high = both(span.high, End(none), max);
        }
    } else if (node.op == Op::Cast && is_float(algebra_.exprs.type_of(node.operands[0]))) {
        // A NaN gives 0, and the cast saturates.
        span = hull(of(node.operands[0]), point(algebra_.number(0)));
        if (is_unsigned(node.type)) span.low = algebra_.number(0);
    } else if (node.type != Type::Bool && ((is_scalar(node.op) && node.op <= Op::Cast) || node.op == Op::If)) {
        span = of_operation(node);
        const bool was_index = node.op == Op::Cast && algebra_.exprs.type_of(node.operands[0]) == Type::Index;
        const bool may_wrap = node.op <= Op::Mul || node.op == Op::Shl || (node.op == Op::Cast && !was_index);
        const Interval range = algebra_.range(expr);
        const Interval whole = Interval::of(node.type);
        if (may_wrap && range.low == whole.low && range.high == whole.high) span = wrapped(algebra_, span, node.type);
    }
    // Constant bounds are often the sharper ones for data.
    const Span known = of_interval(algebra_, algebra_.range(expr), node.type);
    if (!span.low || (known.low && span.low->number())) span.low = either(span.low, known.low, max);
    if (!span.high || (known.high && span.high->number())) span.high = either(span.high, known.high, min);
    return span;
}

/// Whole numbers on either side of a float that is not NaN. Only what a clamp to a size needs is followed.
Span Spans::of_float(const Node& node) {
    if (is_half(node.type)) return {};
    // Such a value has both bounds and no data behind it, so it is not NaN.
    const auto firm = [&](Expr operand) {
        const Span span = of(operand);
        return span.low && span.high && algebra_.exprs[operand].op != Op::Min &&
                       algebra_.exprs[operand].op != Op::Max && !algebra_.exprs.reads(operand)
                   ? span
                   : Span{};
    };
    const ExprList& operands = node.operands;
    switch (node.op) {
        case Op::Const: {
            const double value = Scalar{node.type, node.immediate}.as_float();
            if (!(std::fabs(value) <= INT32_MAX)) return {};
            return {algebra_.number(static_cast<int64_t>(std::floor(value))),
                    algebra_.number(static_cast<int64_t>(std::ceil(value)))};
        }
        case Op::Read: return of_read(node);
        case Op::Cast: return rounded(of(operands[0]));
        case Op::Add:
        case Op::Sub: return rounded(of(operands[0]) + scaled(of(operands[1]), node.op == Op::Add ? 1 : -1));
        case Op::Floor:
        case Op::Ceil:
        case Op::Trunc:
        case Op::Round: return of(operands[0]);
        case Op::Select: return hull(of(operands[1]), of(operands[2]));
        case Op::Min:
        case Op::Max: {
            Span span = hull(of(operands[0]), of(operands[1]));
            const Span limit = firm(operands[1]).low ? firm(operands[1]) : firm(operands[0]);
            if (limit.low && node.op == Op::Min) span.high = limit.high;
            if (limit.low && node.op == Op::Max) span.low = limit.low;
            return span;
        }
        default: return {};
    }
}

}  // namespace weft::index
