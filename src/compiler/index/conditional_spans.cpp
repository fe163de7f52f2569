#include "compiler/index/conditional_spans.h"

#include <algorithm>

#include "compiler/index/span_arithmetic.h"

namespace weft::index {
namespace {

using graph::Node;

/// Larger factors belong to hashes, which are meant to wrap.
constexpr int64_t kLargestFactor = 1024;

Span intersection(const Span& a, const Span& b) { return {either(a.low, b.low, max), either(a.high, b.high, min)}; }

bool has_small_factors(Sym index) {
    return std::ranges::all_of(index.linear().terms, [](Term term) { return std::abs(term.factor) <= kLargestFactor; });
}

}  // namespace

/// Returns what a read of a pure stage stands for, if that reads no further stage.
std::optional<Expr> ConditionalSpans::definition(Expr read) {
    const Node& node = algebra_.exprs[read];
    if (node.op != Op::Read) return std::nullopt;
    const graph::Stage& stage = algebra_.stages[node.stage()];
    if (stage.kind != graph::StageKind::Pure || algebra_.exprs.reads(stage.value)) return std::nullopt;
    Substitution at;
    for (size_t axis = 0; axis < stage.rank; ++axis) at[stage.variables[axis]] = node.operands[axis];
    return algebra_.substitute(stage.value, at);
}

std::optional<Sym> ConditionalSpans::exact_operation(const Node& node) {
    const bool is_arithmetic = node.op >= Op::Neg && node.op <= Op::Div;
    if (node.type != Type::I32 || !(is_arithmetic || node.op == Op::Min || node.op == Op::Max || node.op == Op::Select))
        return std::nullopt;
    ExprList operands = node.operands;
    for (size_t i = node.op == Op::Select ? 1 : 0; i < operands.size(); ++i) {
        const Sym operand = exact(operands[i]);
        if (!has_small_factors(operand)) return std::nullopt;
        operands[i] = operand.expr;
    }
    const Sym result{&algebra_, algebra_.op(node.op, operands)};
    const bool reads_data = algebra_.exprs.reads(result.expr);
    if (!is_arithmetic || (reads_data && algebra_.range(result.expr).within(Interval::of(Type::I32)))) return result;
    const Span span = over(result);
    if (!span.low || !span.high || !has_small_factors(result) || reads_data) return std::nullopt;
    unwrapped.push_back({*span.low, *span.high});
    return result;
}

/// Returns an integer as an index, with its arithmetic on coordinates and sizes spelt out.
Sym ConditionalSpans::exact(Expr value) {
    if (const auto found = exact_.find(value); found != exact_.end()) return found->second;
    const Sym plain = algebra_.sym(value);
    const Node& node = algebra_.exprs[plain.expr];
    Sym result = plain;
    if (node.op == Op::Cast) {
        const auto defined = definition(node.operands[0]);
        result = defined ? exact(*defined) : exact_operation(algebra_.exprs[node.operands[0]]).value_or(plain);
    } else if (!algebra_.is_exact(plain.expr)) {
        ExprList operands = node.operands;
        for (Expr& operand : operands) {
            if (algebra_.exprs.type_of(operand) == Type::Index) operand = exact(operand).expr;
        }
        result = {&algebra_, algebra_.rebuild(node, std::move(operands))};
    }
    return exact_[value] = result;
}

/// `difference` is not 0, which says something only where 0 is an end of its span.
void ConditionalSpans::add_inequality(Sym difference, Syms& facts) {
    for (const Sym side : {difference, -difference}) {
        const End least = of_sum(side, facts).low;
        const End ever = least && least_in_any_turn ? least_in_any_turn(*least) : least;
        for (const End& end : {least, ever == least ? End() : ever}) {
            if (!end) continue;
            const Expr starts_at_zero = algebra_.op(Op::Eq, {end->expr, algebra_.number(0).expr});
            if (starts_at_zero != algebra_.boolean(false))
                facts.push_back(side - select(starts_at_zero, algebra_.number(1), *end));
        }
    }
}

void ConditionalSpans::add_facts(Expr condition, bool outcome, Syms& facts) {
    const Node& node = algebra_.exprs[condition];
    if (--budget_ < 0) return;
    if (const auto defined = definition(condition)) return add_facts(*defined, outcome, facts);
    if (condition == algebra_.boolean(!outcome)) return facts.push_back(algebra_.number(-1));
    if (node.op == Op::Not) return add_facts(node.operands[0], !outcome, facts);
    if (node.op == (outcome ? Op::And : Op::Or)) {
        for (const Expr operand : node.operands) add_facts(operand, outcome, facts);
    }
    if (!is_comparison(node.op)) return;
    const Type type = algebra_.exprs.type_of(node.operands[0]);
    if (!is_integer(type) || (type != Type::Index && bits_of(type) > 32)) return;
    const Sym difference = exact(node.operands[1]) - exact(node.operands[0]);
    if (!has_small_factors(difference)) return;
    if (node.op == Op::Le || node.op == Op::Lt) {
        const Sym margin = difference - (node.op == Op::Lt ? 1 : 0);
        facts.push_back(outcome ? margin : -margin - 1);
    } else if (outcome == (node.op == Op::Eq)) {
        facts.insert(facts.end(), {difference, -difference});
    } else {
        add_inequality(difference, facts);
    }
}

/// Takes from `index` the multiple of each fact that cancels a term of it, which leaves a bound on one side.
Span ConditionalSpans::tighten(Sym index, Span span, const Syms& facts) {
    for (const Sym fact : has_small_factors(index) ? facts : Syms{}) {
        for (const Term term : std::vector(fact.linear().terms)) {
            const int64_t factor = index.linear().factor_of(term.atom);
            if (factor == 0 || algebra_.is_fixed(term.atom)) continue;
            const int64_t scale = std::abs(term.factor);
            const bool bounds_below = (factor > 0) == (term.factor > 0);
            const Span rest = over(index * scale - fact * (bounds_below ? std::abs(factor) : -std::abs(factor)));
            if (bounds_below && rest.low) span = intersection(span, {ceil_div(*rest.low, scale), std::nullopt});
            if (!bounds_below && rest.high) span = intersection(span, {std::nullopt, *rest.high / scale});
        }
    }
    return span;
}

Span ConditionalSpans::of_atom(Expr atom, const Syms& facts) {
    const Node& node = algebra_.exprs[atom];
    const Sym index{&algebra_, atom};
    const auto of_arm = [&](bool outcome) {
        Syms known = facts;
        add_facts(node.operands[0], outcome, known);
        return of_sum({&algebra_, node.operands[outcome ? 1 : 2]}, known);
    };
    Span span = over(index);
    if (algebra_.is_fixed(atom)) return span;
    if (node.op == Op::Select) {
        span = intersection(span, hull(of_arm(true), of_arm(false)));
    } else if (node.operands.size() == 2) {
        Spans of_operands(algebra_);
        for (const Expr operand : node.operands) of_operands.bind(operand, of_sum({&algebra_, operand}, facts));
        span = intersection(span, of_operands.of(atom));
    }
    return tighten(index, span, facts);
}

Span ConditionalSpans::of_sum(Sym index, const Syms& facts) {
    if (--budget_ < 0) return over(index);
    Span by_terms = point(algebra_.number(index.linear().constant));
    for (const Term term : std::vector(index.linear().terms))
        by_terms = by_terms + scaled(of_atom(term.atom, facts), term.factor);
    return index.linear().terms.size() < 2 ? by_terms : tighten(index, intersection(over(index), by_terms), facts);
}

Span ConditionalSpans::where(Sym index, const Syms& facts) { return of_sum(exact(index.expr), facts); }

}  // namespace weft::index
