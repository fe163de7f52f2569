#include "compiler/index/span_arithmetic.h"

#include "compiler/index/spans.h"

namespace weft::index {
namespace {

constexpr int64_t kMark = int64_t{1} << 61;

Sym apply(Op op, Sym a, Sym b) { return {a.algebra, a.algebra->op(op, {a.expr, b.expr})}; }
Expr is_natural(Sym value) { return at_most(value.algebra->number(0), value); }

Expr lies_within(const Span& span, const Span& limits) {
    return span.low->algebra->op(Op::And, {at_most(*limits.low, *span.low), at_most(*span.high, *limits.high)});
}

/// An operand's end counts only where it does not move with a variable: the bounds of a tile stay simple.
End steady_limit(const Span& span) {
    const bool is_steady =
        is_at_least(span, 0) && span.high && span.high->algebra->variables_of(span.high->expr).empty();
    return is_steady ? End(max(*span.high, span.high->algebra->number(0))) : std::nullopt;
}

/// Sets every bit below the highest, in a natural number that fits i32.
Sym filled(Sym value) {
    for (int shift = 1; shift < 32; shift *= 2) value = apply(Op::Or, value, value / (int64_t{1} << shift));
    return value;
}

Span masked(const Span& a, const Span& b, Type type) {
    for (const auto& [mask, other] : {std::pair(&b, &a), std::pair(&a, &b)}) {
        if (is_at_least(*mask, 0) && mask->high)
            return {mask->low->algebra->number(0), either(mask->high, steady_limit(*other), min)};
    }
    // A negative constant clears a few low bits.
    for (const auto& [mask, other] : {std::pair(&b, &a), std::pair(&a, &b)}) {
        if (!is_point(*mask) || mask->low->number().value_or(INT64_MIN) < INT32_MIN || !other->low || !other->high)
            continue;
        const Sym kept = -filled(-*mask->low - 1) - 1;
        return {apply(Op::And, *other->low, kept),
                kept == mask->low ? apply(Op::And, *other->high, kept) : *other->high};
    }
    // Only the run knows which operand, if any, is not negative.
    Span span;
    for (const Span* mask : {&a, &b}) {
        if (!mask->low || !mask->high) continue;
        Algebra& algebra = *mask->low->algebra;
        span = choose(is_natural(*mask->low), {algebra.number(0), either(mask->high, span.high, min)},
                      span.low ? span : everything(algebra, type));
    }
    return span;
}

/// `or` and `xor` change no bit above the highest one of `b`.
Span flipped(Op op, const Span& a, const Span& b, Type type) {
    if (!a.low || !a.high || !b.low || !b.high) return {};
    Algebra& algebra = *a.low->algebra;
    const Sym ones = filled(*b.high);
    const Span changed = {op == Op::Or ? *a.low : apply(Op::And, *a.low, -ones - 1), apply(Op::Or, *a.high, ones)};
    return choose(lies_within(b, {algebra.number(0), algebra.number(INT32_MAX)}), changed, everything(algebra, type));
}

}  // namespace

bool is_at_least(const Span& span, int64_t limit) {
    return span.low && proves_at_most(span.low->algebra->number(limit), *span.low);
}

Span hull(const Span& a, const Span& b) { return {both(a.low, b.low, min), both(a.high, b.high, max)}; }

Span operator+(const Span& a, const Span& b) {
    const auto add = [](Sym x, Sym y) { return x + y; };
    return {both(a.low, b.low, add), both(a.high, b.high, add)};
}

Span scaled(const Span& span, int64_t factor) {
    const auto scale = [&](const End& end) { return end ? End(*end * factor) : std::nullopt; };
    return factor < 0 ? Span{scale(span.high), scale(span.low)} : Span{scale(span.low), scale(span.high)};
}

Span choose(Expr condition, const Span& then, const Span& otherwise) {
    const auto pick = [&](Sym x, Sym y) { return select(condition, x, y); };
    return {both(then.low, otherwise.low, pick), both(then.high, otherwise.high, pick)};
}

Span corners(Op op, const Span& a, const Span& b) {
    if (!a.low || !a.high || !b.low || !b.high) return {};
    const auto at = [&](const End& x, const End& y) { return apply(op, *x, *y); };
    if (is_point(b) && is_at_least(b, 0)) return {at(a.low, b.low), at(a.high, b.low)};
    if (op == Op::Mul && is_point(a) && is_at_least(a, 0)) return {at(a.low, b.low), at(a.low, b.high)};
    return hull(hull(point(at(a.low, b.low)), point(at(a.low, b.high))),
                hull(point(at(a.high, b.low)), point(at(a.high, b.high))));
}

Span quotient(const Span& a, const Span& b) {
    if (is_point(b) && is_at_least(b, 0)) {
        const auto divide = [](Sym x, Sym y) { return x / y; };
        return {both(a.low, b.low, divide), both(a.high, b.low, divide)};
    }
    if (is_point(b) || is_at_least(b, 1)) return corners(Op::Div, a, b);
    return hull(a, scaled(a, is_at_least(b, 0) ? 0 : -1));
}

Span remainder(Algebra& algebra, const Span& a, const Span& b) {
    const Sym zero = algebra.number(0);
    const Span span = hull(point(zero), b + Span{zero + 1, zero - 1});
    return {span.low, either(span.high, steady_limit(a), min)};
}

Span bitwise(Op op, const Span& a, const Span& b, Type type) {
    if (op == Op::And) return masked(a, b, type);
    return is_point(a) ? flipped(op, b, a, type) : flipped(op, a, b, type);
}

Span everything(Algebra& algebra, Type type) {
    const Interval limits = bits_of(type) < 64 ? Interval::of(type) : Interval{is_unsigned(type) ? 0 : -kMark, kMark};
    return {algebra.number(limits.low), algebra.number(limits.high)};
}

Span wrapped(Algebra& algebra, const Span& exact, Type type) {
    if (!exact.low || !exact.high) return {};
    const Expr fits = lies_within(exact, everything(algebra, type));
    return fits == algebra.boolean(false) ? Span{} : choose(fits, exact, everything(algebra, type));
}

Span unless_marked(const Span& operand, const Span& result, const Span& otherwise) {
    if (!operand.low || !operand.high) return {};
    Algebra& algebra = *operand.low->algebra;
    const Expr is_real = lies_within(operand, {algebra.number(-kMark / 2), algebra.number(kMark / 2)});
    return choose(is_real, result, otherwise);
}

}  // namespace weft::index
