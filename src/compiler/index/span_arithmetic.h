// Interval arithmetic on symbolic spans. Nothing here wraps unless it says so.
#pragma once

#include "compiler/index/algebra.h"

namespace weft::index {

using End = std::optional<Sym>;

/// Unknown if either end is.
template <typename Combine>
End both(const End& a, const End& b, Combine combine) {
    return a && b ? End(combine(*a, *b)) : std::nullopt;
}

/// An unknown end gives way to the other.
template <typename Combine>
End either(const End& a, const End& b, Combine combine) {
    return a && b ? End(combine(*a, *b)) : a ? a : b;
}

inline Span point(Sym value) { return {value, value}; }
inline bool is_point(const Span& span) { return span.low && span.low == span.high; }
bool is_at_least(const Span& span, int64_t limit);

Span operator+(const Span& a, const Span& b);
Span scaled(const Span& span, int64_t factor);
/// `then` in the runs where `condition` holds.
Span choose(Expr condition, const Span& then, const Span& otherwise);

/// For an operation that is monotonic in each operand.
Span corners(Op op, const Span& a, const Span& b);
Span quotient(const Span& a, const Span& b);
Span remainder(Algebra& algebra, const Span& a, const Span& b);
/// `and`, `or` or `xor`.
Span bitwise(Op op, const Span& a, const Span& b, Type type);

/// All the values of a type, which no run's checks accept as an index. For the 64-bit types the ends are only marks:
/// far from i32's, and safe to compute with.
Span everything(Algebra& algebra, Type type);
/// What is left of an exact span once the value has wrapped to `type`.
Span wrapped(Algebra& algebra, const Span& exact, Type type);
/// `result`, unless the 64-bit `operand` that it was divided down from has only marks for ends.
Span unless_marked(const Span& operand, const Span& result, const Span& otherwise);

}  // namespace weft::index
