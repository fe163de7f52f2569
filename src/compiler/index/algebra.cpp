// The normal form, and the rules that keep expressions in it.
#include "compiler/index/algebra.h"

#include <algorithm>
#include <numeric>

namespace weft::index {
namespace {

int64_t multiply_add(int64_t sum, int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(sum, product, &sum) || sum == INT64_MIN) {
        throw Error{"the arithmetic on an index or a size overflows 64 bits"};
    }
    return sum;
}

Linear single(Expr atom) { return {{{atom, 1}}}; }

Sym combine(Sym a, Sym b, int64_t factor) {
    Linear total = a.linear();
    total.add(b.linear(), factor);
    return a.algebra->sum(std::move(total));
}

/// value == whole * divisor + rest, where `rest` keeps the terms that do not divide and a constant in 0..divisor.
struct Parts {
    Sym whole;
    Sym rest;
};

Parts split(Sym value, int64_t divisor) {
    Linear whole{.constant = floor_div(value.linear().constant, divisor)};
    Linear rest{.constant = value.linear().constant - whole.constant * divisor};
    for (const Term& term : value.linear().terms) {
        if (term.factor % divisor == 0) {
            whole.terms.push_back({term.atom, term.factor / divisor});
        } else {
            rest.terms.push_back(term);
        }
    }
    return {value.algebra->sum(std::move(whole)), value.algebra->sum(std::move(rest))};
}

/// The quotient, where the range leaves only one.
std::optional<int64_t> only_quotient(Sym value, int64_t divisor) {
    const Interval range = value.algebra->range(value.expr);
    const int64_t quotient = floor_div(range.low, divisor);
    return quotient == floor_div(range.high, divisor) ? std::optional(quotient) : std::nullopt;
}

/// Returns a proper factor of `divisor` such that all the terms of `value` that it does not divide stay below it.
std::optional<int64_t> aligning_factor(Sym value, int64_t divisor) {
    for (const Term& term : std::vector(value.linear().terms)) {
        const int64_t factor = std::gcd(term.factor, divisor);
        if (factor > 1 && factor < divisor && only_quotient(split(value, factor).rest, factor) == 0) return factor;
    }
    return std::nullopt;
}

/// Turns k * (e / k) + e % k back into e, which is how a flattened pair of axes becomes linear again.
bool join_quotient_and_remainder(Algebra& algebra, Linear& linear) {
    for (const Term term : linear.terms) {
        const graph::Node& node = algebra.exprs[term.atom];
        if (node.op != Op::Rem || linear.terms.size() < 2) continue;
        const Sym dividend{&algebra, node.operands[0]};
        const int64_t divisor = Sym{&algebra, node.operands[1]}.number().value_or(0);
        if (divisor <= 0 || divisor > INT32_MAX || std::abs(term.factor) > INT32_MAX) continue;
        const Expr quotient = algebra.atom(Op::Div, node.operands).expr;
        if (linear.factor_of(quotient) != term.factor * divisor) continue;
        linear.add(single(quotient), -term.factor * divisor);
        linear.add(single(term.atom), -term.factor);
        linear.add(dividend.linear(), term.factor);
        return true;
    }
    return false;
}

Sym extremum(Op op, Sym a, Sym b) {
    if (proves_at_most(a, b)) return op == Op::Min ? a : b;
    if (proves_at_most(b, a)) return op == Op::Min ? b : a;
    // In op(op(p, q), b), b may make p or q needless.
    for (const auto& [nested, other] : {std::pair(a, b), std::pair(b, a)}) {
        const graph::Node& node = a.algebra->exprs[nested.expr];
        for (size_t side = 0; node.op == op && side < 2; ++side) {
            const Sym inner{a.algebra, node.operands[side]};
            if (op == Op::Min ? proves_at_most(other, inner) : proves_at_most(inner, other)) {
                return extremum(op, {a.algebra, node.operands[1 - side]}, other);
            }
        }
    }
    return a.algebra->atom(op, {std::max(a.expr, b.expr), std::min(a.expr, b.expr)});
}

}  // namespace

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

void Linear::add(const Linear& other, int64_t factor) {
    constant = multiply_add(constant, other.constant, factor);
    for (const Term& term : other.terms) {
        auto at = std::lower_bound(terms.begin(), terms.end(), term.atom,
                                   [](const Term& held, Expr atom) { return held.atom < atom; });
        if (at == terms.end() || at->atom != term.atom) at = terms.insert(at, {term.atom, 0});
        at->factor = multiply_add(at->factor, term.factor, factor);
        if (at->factor == 0) terms.erase(at);
    }
}

int64_t Linear::factor_of(Expr atom) const {
    const auto at = std::find_if(terms.begin(), terms.end(), [&](const Term& term) { return term.atom == atom; });
    return at == terms.end() ? 0 : at->factor;
}

std::optional<int64_t> Sym::number() const {
    const auto constant = algebra->exprs.constant_of(expr);
    return constant ? std::optional(constant->as_int()) : std::nullopt;
}

const Linear& Sym::linear() const { return algebra->linear(expr); }

const Linear& Algebra::linear(Expr expr) {
    const auto [at, added] = linear_.try_emplace(expr);
    if (added) {
        const auto constant = exprs.constant_of(expr);
        at->second = constant ? Linear{.constant = constant->as_int()} : single(expr);
    }
    return at->second;
}

Sym Algebra::variable(std::string name, Interval range) {
    const Expr made = exprs.variable(std::move(name), Type::Index);
    assumed_[made] = range;
    return {this, made};
}

Sym Algebra::sum(Linear linear) {
    while (join_quotient_and_remainder(*this, linear)) {
    }
    if (linear.terms.empty()) return number(linear.constant);
    if (linear.terms.size() == 1 && linear.terms[0].factor == 1 && linear.constant == 0)
        return {this, linear.terms[0].atom};
    // Each prefix is remembered too, so that a walk over the operands finds sums all the way down.
    std::optional<Expr> total;
    for (auto term = linear.terms.begin(); term != linear.terms.end(); ++term) {
        const Expr scaled = term->factor == 1 ? term->atom : exprs.op(Op::Mul, {term->atom, number(term->factor).expr});
        if (!linear_.contains(scaled)) linear_[scaled].terms = {*term};
        total = total ? exprs.op(Op::Add, {*total, scaled}) : scaled;
        if (!linear_.contains(*total)) linear_[*total].terms.assign(linear.terms.begin(), term + 1);
    }
    Expr whole = total.value_or(0);
    if (linear.constant != 0) whole = exprs.op(Op::Add, {whole, number(linear.constant).expr});
    linear_.try_emplace(whole, std::move(linear));
    return {this, whole};
}

Sym operator+(Sym a, Sym b) { return combine(a, b, 1); }
Sym operator+(Sym a, int64_t b) { return b == 0 ? a : a + a.algebra->number(b); }
Sym operator-(Sym a, Sym b) { return combine(a, b, -1); }
Sym operator-(Sym a, int64_t b) { return a - a.algebra->number(b); }
Sym operator-(Sym a) { return a * -1; }
Sym operator*(Sym a, int64_t b) { return combine(a.algebra->number(0), a, b); }

Sym operator*(Sym a, Sym b) {
    if (const auto factor = a.number()) return b * *factor;
    if (const auto factor = b.number()) return a * *factor;
    return a.algebra->atom(Op::Mul, {std::max(a.expr, b.expr), std::min(a.expr, b.expr)});
}

Sym operator/(Sym a, int64_t b) {
    Algebra& algebra = *a.algebra;
    if (b == 0) return algebra.number(0);
    if (b < 0) return -a / -b;
    const auto [whole, rest] = split(a, b);
    if (const auto quotient = only_quotient(rest, b)) return whole + *quotient;

    int64_t common = b;
    for (const Term& term : rest.linear().terms) common = std::gcd(common, term.factor);
    if (common > 1) return whole + split(rest, common).whole / (b / common);

    if (const auto factor = aligning_factor(rest, b)) return whole + split(rest, *factor).whole / (b / *factor);
    // (e / k + c) / b == (e + c * k) / (k * b)
    const Linear& form = rest.linear();
    const graph::Node& inner = algebra.exprs[form.terms[0].atom];
    if (form.terms.size() == 1 && form.terms[0].factor == 1 && inner.op == Op::Div) {
        const int64_t k = Sym{&algebra, inner.operands[1]}.number().value_or(0);
        if (k > 0 && k < INT32_MAX / b) return whole + (Sym{&algebra, inner.operands[0]} + form.constant * k) / (k * b);
    }
    return whole + algebra.atom(Op::Div, {rest.expr, algebra.number(b).expr});
}

Sym operator%(Sym a, int64_t b) {
    if (b == 0) return a.algebra->number(0);
    if (b < 0) return -(-a % -b);
    const Sym rest = split(a, b).rest;
    if (const auto quotient = only_quotient(rest, b)) return rest - *quotient * b;
    if (const auto factor = aligning_factor(rest, b)) {
        const Parts parts = split(rest, *factor);
        return parts.whole % (b / *factor) * *factor + parts.rest;
    }
    return a.algebra->atom(Op::Rem, {rest.expr, a.algebra->number(b).expr});
}

Sym operator/(Sym a, Sym b) {
    const auto divisor = b.number();
    return divisor ? a / *divisor : a.algebra->atom(Op::Div, {a.expr, b.expr});
}

Sym operator%(Sym a, Sym b) {
    const auto divisor = b.number();
    return divisor ? a % *divisor : a.algebra->atom(Op::Rem, {a.expr, b.expr});
}

Sym min(Sym a, Sym b) { return extremum(Op::Min, a, b); }
Sym max(Sym a, Sym b) { return extremum(Op::Max, a, b); }

Sym select(Expr condition, Sym a, Sym b) {
    if (const auto known = a.algebra->exprs.constant_of(condition)) return known->bits != 0 ? a : b;
    return a == b ? a : a.algebra->atom(Op::Select, {condition, a.expr, b.expr});
}

bool proves_at_most(Sym a, Sym b) { return a == b || a.algebra->upper_bound(a - b) <= 0; }

bool is_negation(Algebra& algebra, Expr a, Expr b) {
    const Linear& first = algebra.linear(a);
    const Linear& second = algebra.linear(b);
    const auto cancel = [](const Term& x, const Term& y) { return x.atom == y.atom && x.factor == -y.factor; };
    return !first.terms.empty() && first.constant == -second.constant &&
           std::ranges::equal(first.terms, second.terms, cancel);
}

Expr at_most(Sym a, Sym b) {
    if (proves_at_most(a, b)) return a.algebra->boolean(true);
    if (proves_at_most(b + 1, a)) return a.algebra->boolean(false);
    return a.algebra->exprs.op(Op::Le, {a.expr, b.expr});
}

}  // namespace weft::index
