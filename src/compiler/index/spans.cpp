#include "compiler/index/spans.h"

#include <algorithm>

#include "compiler/index/span_arithmetic.h"
#include "compiler/index/upstream.h"

namespace weft::index {
namespace {

using graph::Node;
using graph::Reduction;

constexpr int64_t kHuge = int64_t{1} << 60;

Span of_interval(Algebra& algebra, Interval range, Type type) {
    // The limits of a 32-bit type are no help, and saying so gives the better message.
    const Interval limits = bits_of(type) < 32 ? Interval{} : Interval::of(type == Type::Index ? Type::I32 : type);
    const auto end = [&](int64_t value, bool helps) {
        return helps && value > -kHuge && value < kHuge ? End(algebra.number(value)) : std::nullopt;
    };
    return {end(range.low, range.low > limits.low || range.low == 0), end(range.high, range.high < limits.high)};
}

/// Constant bounds are often the sharper ones for data, and the algebra may have dropped a clamp on their word. An end
/// that moves with a variable is left as it is, so that the bounds of a tile stay simple.
Span sharpened(const Span& span, const Span& known) {
    const auto moves = [](const End& end) { return end && !end->algebra->variables_of(end->expr).empty(); };
    return {moves(span.low) ? span.low : either(span.low, known.low, max),
            moves(span.high) ? span.high : either(span.high, known.high, min)};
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

/// Writes `e - e / k * k` as `e % k`.
Linear join_quotients(Algebra& algebra, Linear form) {
    const auto size_of = [&](const Linear& sum) {
        const auto moves = [&](const Term& term) { return !algebra.is_fixed(term.atom); };
        return std::pair(std::ranges::count_if(sum.terms, moves), sum.terms.size());
    };
    for (const Term& term : std::vector(form.terms)) {
        const Node& node = algebra.exprs[term.atom];
        const int64_t divisor = node.op == Op::Div ? Sym{&algebra, node.operands[1]}.number().value_or(0) : 0;
        if (divisor <= 0 || term.factor % divisor != 0) continue;
        const Sym dividend{&algebra, node.operands[0]};
        Linear joined = form;
        joined.add({{term}}, -1);
        joined.add((dividend - dividend % divisor).linear(), term.factor / divisor);
        if (size_of(joined) < size_of(form)) form = std::move(joined);
    }
    return form;
}

/// How much `value` can change when `variable` grows by 1.
std::optional<Interval> slope_of(Sym value, Expr variable, int& budget) {
    constexpr int64_t kSteepest = 1 << 20;
    Algebra& algebra = *value.algebra;
    Interval total = {0, 0};
    for (const Term& term : value.linear().terms) {
        if (!algebra.depends_on(term.atom, variable)) continue;
        const Node& node = algebra.exprs[term.atom];
        const auto of_operand = [&](size_t i) { return slope_of({&algebra, node.operands[i]}, variable, budget); };
        if (--budget < 0 || std::abs(term.factor) > kSteepest) return std::nullopt;
        std::optional<Interval> slope;
        if (node.op == Op::Variable) {
            slope = {1, 1};
        } else if (node.op == Op::Min || node.op == Op::Max) {
            const auto first = of_operand(0);
            const auto second = of_operand(1);
            if (first && second) slope = {std::min(first->low, second->low), std::max(first->high, second->high)};
        } else if (node.op == Op::Div) {
            const int64_t divisor = Sym{&algebra, node.operands[1]}.number().value_or(0);
            if (const auto inner = divisor > 0 ? of_operand(0) : std::nullopt)
                slope = {floor_div(inner->low, divisor), -floor_div(-inner->high, divisor)};
        }
        if (!slope || !slope->within({-kSteepest, kSteepest})) return std::nullopt;
        total.low += term.factor * (term.factor > 0 ? slope->low : slope->high);
        total.high += term.factor * (term.factor > 0 ? slope->high : slope->low);
    }
    return total;
}

/// The bool expression that `condition` holds wherever the bound variables stand.
Expr always(Spans& spans, Algebra& algebra, Expr condition) {
    const Node& node = algebra.exprs[condition];
    if (node.op == Op::And)
        return algebra.op(Op::And,
                          {always(spans, algebra, node.operands[0]), always(spans, algebra, node.operands[1])});
    if (node.op != Op::Le || algebra.exprs.type_of(node.operands[0]) != Type::Index) return algebra.boolean(false);
    const End most = spans.of(node.operands[0]).high;
    const End least = spans.of(node.operands[1]).low;
    return most && least ? at_most(*most, *least) : algebra.boolean(false);
}

/// Narrows the span of `value` where `slack` is known not to be negative: in `select(x < 0, -x, x)`, both arms.
Span given(Sym slack, Sym value, Span span) {
    Algebra& algebra = *value.algebra;
    const auto is_plain = [&](Sym end) { return algebra.is_fixed(end.expr); };
    if (is_plain(value)) return span;
    if (is_plain(value - slack)) span.low = either(span.low, End(value - slack), max);
    if (is_plain(value + slack)) span.high = either(span.high, End(value + slack), min);
    return span;
}

/// As `given`, for each comparison in a conjunction.
Span given_all(Expr condition, Sym value, Span span) {
    Algebra& algebra = *value.algebra;
    const Node& node = algebra.exprs[condition];
    if (node.op == Op::And) return given_all(node.operands[1], value, given_all(node.operands[0], value, span));
    if (node.op != Op::Le || algebra.exprs.type_of(node.operands[0]) != Type::Index) return span;
    return given(algebra.sym(node.operands[1]) - algebra.sym(node.operands[0]), value, span);
}

}  // namespace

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
        inner.settles_choices = settles_choices;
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
        span = of_value(expr);
    } else if (algebra_.linear(expr).factor_of(expr) == 0) {
        span = of_sum({&algebra_, expr});
    } else {
        span = node.op == Op::Variable ? point({&algebra_, expr}) : of_operation(node);
        const Span known = of_interval(algebra_, algebra_.range(expr), Type::Index);
        span = algebra_.is_exact(expr) ? Span{span.low ? span.low : known.low, span.high ? span.high : known.high}
                                       : sharpened(span, known);
    }
    return memo_[expr] = span;
}

Span Spans::of_terms(const Linear& form) {
    Span span = point(algebra_.number(form.constant));
    for (const Term& term : form.terms) span = span + scaled(of(term.atom), term.factor);
    return span;
}

/// Terms that pull against each other, as in `x - x / 2` and `x - min(x, R)`, are bounded at a variable's two ends.
std::optional<Span> Spans::of_monotonic(Sym sum) {
    const std::vector<Term>& terms = sum.linear().terms;
    for (const Expr variable : algebra_.variables_of(sum.expr)) {
        const auto moves = [&](const Term& term) { return algebra_.depends_on(term.atom, variable); };
        const Span ends = of(variable);
        if (!ends.low || !ends.high || is_point(ends) || std::count_if(terms.begin(), terms.end(), moves) < 2) continue;
        int budget = 32;
        const auto slope = slope_of(sum, variable, budget);
        if (!slope || (slope->low < 0 && slope->high > 0)) continue;
        const auto at = [&](Sym value) {
            Spans pinned(algebra_);
            for (const auto& [other, span] : bound_) pinned.bind(other, other == variable ? point(value) : span);
            return pinned.of(sum.expr);
        };
        const bool rises = slope->low >= 0;
        return Span{at(rises ? *ends.low : *ends.high).low, at(rises ? *ends.high : *ends.low).high};
    }
    return std::nullopt;
}

Span Spans::of_sum(Sym sum) {
    if (sum.linear().terms.size() < 2) return of_terms(sum.linear());
    if (const auto span = of_monotonic(sum)) return *span;
    const Span span = of_terms(join_quotients(algebra_, separate_remainders(algebra_, sum.linear())));
    // `e - e / n * n` is `e % n`, except that a division by 0 gives 0.
    for (const Term& term : sum.linear().terms) {
        const Node& product = algebra_.exprs[term.atom];
        for (size_t side = 0; product.op == Op::Mul && side < 2; ++side) {
            const Node& division = algebra_.exprs[product.operands[side]];
            const Sym divisor{&algebra_, product.operands[1 - side]};
            if (division.op != Op::Div || division.operands[1] != divisor.expr || !is_point(of(divisor.expr))) continue;
            const Sym dividend{&algebra_, division.operands[0]};
            const Sym joined = sum + (dividend - dividend % divisor - Sym{&algebra_, term.atom}) * term.factor;
            if (joined.linear().terms.size() >= sum.linear().terms.size()) continue;
            return choose(at_most(algebra_.number(1), *of(divisor.expr).low), of(joined.expr), span);
        }
    }
    return span;
}

Span Spans::of_select(const Node& node) {
    const ExprList& operands = node.operands;
    const Span condition = of(operands[0]);
    if (is_point(condition)) {
        const bool is_itself = condition.low == algebra_.sym(operands[0]);
        return choose(is_itself ? operands[0] : at_most(algebra_.number(1), *condition.low), of(operands[1]),
                      of(operands[2]));
    }
    // An earlier span that holds only where its value does not wrap.
    const Interval otherwise = algebra_.range(operands[2]);
    if (node.type == Type::Index && (otherwise.high <= INT8_MIN || otherwise.low >= INT8_MAX)) {
        const Span fitting = given_all(operands[0], algebra_.sym(operands[1]), of(operands[1]));
        return choose(always(*this, algebra_, operands[0]), of(operands[1]), hull(fitting, of(operands[2])));
    }
    const Node& test = algebra_.exprs[operands[0]];
    if ((test.op != Op::Le && test.op != Op::Lt) || algebra_.exprs.type_of(test.operands[0]) != Type::Index)
        return hull(of(operands[1]), of(operands[2]));
    const Sym slack = algebra_.sym(test.operands[1]) - algebra_.sym(test.operands[0]) - (test.op == Op::Lt ? 1 : 0);
    const Span then = given(slack, algebra_.sym(operands[1]), of(operands[1]));
    const Span either_arm = hull(then, given(-slack - 1, algebra_.sym(operands[2]), of(operands[2])));
    const End least = settles_choices ? of(slack.expr).low : std::nullopt;
    return least ? choose(at_most(algebra_.number(0), *least), then, either_arm) : either_arm;
}

/// As if the operation could not wrap.
Span Spans::of_operation(const Node& node) {
    if (node.op == Op::Select) return of_select(node);
    if (node.op == Op::If) return hull(of(node.operands[1]), of(node.operands[2]));
    const Span a = of(node.operands[0]);
    const Span b = of(node.operands.back());
    const bool is_shift = node.op == Op::Shl || node.op == Op::Shr;
    if (is_shift && !(is_point(b) || algebra_.range(node.operands[1]).within({0, bits_of(node.type) - 1}))) return {};
    if (node.op == Op::Cast) return a;
    if (node.op < Op::Eq && is_point(a) && is_point(b)) {
        return point({&algebra_, algebra_.rebuild({node.op, Type::Index}, {a.low->expr, b.low->expr})});
    }
    switch (node.op) {
        case Op::Neg: return scaled(a, -1);
        case Op::Not: return scaled(a, -1) + point(algebra_.number(-1));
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
        case Op::Max: {
            const End low = either(a.low, b.low, max);
            const bool is_magnitude =
                node.type == Type::Index && is_negation(algebra_, node.operands[0], node.operands[1]);
            return {is_magnitude ? either(low, End(algebra_.number(0)), max) : low, both(a.high, b.high, max)};
        }
        case Op::And:
        case Op::Or:
        case Op::Xor: return bitwise(node.op, a, b, node.type);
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
    if (!known.contains(stage.value)) {
        ExprList values = unknown_upstream(algebra_, stage.value, [&](Expr value) { return known.contains(value); });
        values.push_back(stage.value);
        for (const Expr value : values) known[value] = Spans(algebra_).of(value);
    }
    return inner.of(known[stage.value]);
}

Span Spans::of_reduction(Expr expr) {
    const Node& node = algebra_.exprs[expr];
    const std::vector<graph::Range> ranges = node.ranges();
    const Span zero = point(algebra_.number(0));
    Span count = point(algebra_.number(1));
    for (auto range = ranges.begin(); range != ranges.end(); ++range) {
        const Span length = over((algebra_.sym(range->end) - algebra_.sym(range->begin)).expr, {ranges.begin(), range});
        count = corners(Op::Mul, count, {either(length.low, zero.low, max), both(length.high, zero.high, max)});
    }
    if (!count.low || node.reduction() == Reduction::Product) return {};
    const bool finds_index = node.reduction() >= Reduction::ArgMin;
    const Span term = over(finds_index ? ranges[0].variable : node.operands[0], ranges);
    if (node.reduction() == Reduction::Sum) return wrapped(algebra_, corners(Op::Mul, term, count), node.type);
    const Span when_empty = finds_index ? hull(term, point(algebra_.number(-1))) : everything(algebra_, node.type);
    return choose(at_most(algebra_.number(1), *count.low), term, when_empty);
}

Span Spans::of_integer(Expr expr) {
    const Node& node = algebra_.exprs[expr];
    if (node.op == Op::Read) return of_read(node);
    if (node.type == Type::Bool) return {};
    if (node.op == Op::Reduce) return of_reduction(expr);
    if (node.op == Op::Cast && is_float(algebra_.exprs.type_of(node.operands[0]))) return of_float_cast(node);
    if (node.op != Op::If && (!is_scalar(node.op) || node.op > Op::Cast)) return {};

    const auto is_anything = [&](Expr value) {
        return Interval::of(algebra_.exprs.type_of(value)).within(algebra_.range(value));
    };
    // Such a factor makes a hash, whose exact ends would soon overflow the algebra.
    const auto is_vast = [&](Expr operand) {
        return algebra_.exprs.constant_of(operand) && !algebra_.range(operand).within({INT32_MIN, UINT32_MAX});
    };
    if (node.op == Op::Mul && std::ranges::any_of(node.operands, is_vast)) return {};
    const Span span = of_operation(node);
    const bool divides = node.op == Op::Div || node.op == Op::CeilDiv || node.op == Op::Shr;
    if (divides && bits_of(node.type) == 64) {
        const Span known = of_interval(algebra_, algebra_.range(expr), node.type);
        return unless_marked(of(node.operands[0]), span,
                             known.low && known.high ? known : everything(algebra_, node.type));
    }
    const bool was_index = node.op == Op::Cast && algebra_.exprs.type_of(node.operands[0]) == Type::Index;
    const bool may_wrap = node.op <= Op::Mul || node.op == Op::Shl || (node.op == Op::Cast && !was_index) ||
                          (divides && node.op != Op::Shr && algebra_.range(node.operands[1]).low < 0);
    return may_wrap && is_anything(expr) ? wrapped(algebra_, span, node.type) : span;
}

Span Spans::of_value(Expr expr) {
    const Node& node = algebra_.exprs[expr];
    if (node.op == Op::Const && is_integer(node.type) && !algebra_.range(expr).within({-kHuge, kHuge})) return {};
    if (node.op == Op::Parameter && node.type == Type::U64) {
        // A plan sees the upper half of the type as negative.
        const Sym value = algebra_.sym(expr);
        return choose(algebra_.exprs.op(Op::Le, {algebra_.number(0).expr, value.expr}), point(value),
                      everything(algebra_, node.type));
    }
    if (algebra_.is_exact(expr)) {
        const ExprList& variables = algebra_.variables_of(expr);
        const auto stays = [&](Expr variable) {
            return of(variable).low == Sym{&algebra_, variable} && is_point(of(variable));
        };
        if (std::all_of(variables.begin(), variables.end(), stays)) return point(algebra_.sym(expr));
    }
    Span span;
    try {
        span = is_float(node.type) ? of_float(node) : of_integer(expr);
    } catch (const Error&) {
        span = {};  // Ends beyond 64 bits, as a hash has, bound nothing.
    }
    if (is_float(node.type)) return span;
    const Span known = of_interval(algebra_, algebra_.range(expr), node.type);
    return sharpened(span, known);
}

}  // namespace weft::index
