// Division and square roots for devices whose own are only close. One step corrects the device's result, from a
// residual whose products are exact whether or not `fma` is fused.
#include "compiler/passes/maths/formulas.h"

namespace weft::passes::maths {
namespace {

/// Returns `target - a * b`, for a product that is close to `target`.
Term residual(Term target, Term a, Term b) {
    const Term a_head = head(a).op(Op::Neg);
    const Term a_tail = head(a) - a;
    const Term b_tail = b - head(b);
    return fma(a_tail, b_tail, fma(a_tail, head(b), fma(a_head, b_tail, fma(a_head, head(b), target))));
}

/// At zeros, infinities and NaN the estimate is right, and the correction is not smaller than it.
Term corrected(Term estimate, Term error, Term scale) {
    const auto magnitude = [](Term x) { return encoding(x) << 1; };
    return magnitude(error * scale).below(magnitude(estimate)).select(fma(error, scale, estimate), estimate);
}

/// Below this, a residual could be subnormal.
Term tiny(Term x) { return pick(x, 0x1p-64, 0x1p-800); }

}  // namespace

Term exact_quotient(Term a, Term b) {
    // Both are scaled to where the reciprocal and the residual are normal numbers.
    const Term is_huge = b.op(Op::Abs).above(pick(b, 0x1p100, 0x1p900));
    const Term is_tiny = a.op(Op::Abs).op(Op::Min, b.op(Op::Abs)).below(tiny(a));
    const Term scale = is_huge.select(pick(a, 0x1p-32, 0x1p-128), is_tiny.select(pick(a, 0x1p62, 0x1p222), a.real(1)));
    // A small quotient is found at a larger scale, where its own tail is a normal number too.
    const Term is_small = a.op(Op::Abs).below(b.op(Op::Abs) * pick(a, 0x1p-90, 0x1p-900));
    const Term dividend = a * scale * is_small.select(pick(a, 0x1p32, 0x1p128), a.real(1));
    const Term divisor = b * scale;
    const Term estimate = dividend / divisor;
    const Term quotient = corrected(estimate, residual(dividend, estimate, divisor), a.real(1) / divisor);
    return quotient * is_small.select(pick(a, 0x1p-32, 0x1p-128), a.real(1));
}

Term exact_sqrt(Term x) {
    const Term is_tiny = x.below(tiny(x));
    const Term square = x * is_tiny.select(pick(x, 0x1p64, 0x1p256), x.real(1));
    const Term estimate = square.op(Op::Sqrt);
    const Term root = corrected(estimate, residual(square, estimate, estimate), x.real(0.5) / estimate);
    return root * is_tiny.select(pick(x, 0x1p-32, 0x1p-128), x.real(1));
}

}  // namespace weft::passes::maths
