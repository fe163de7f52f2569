#include <cmath>

#include "compiler/passes/maths/formulas.h"

namespace weft::passes::maths {
namespace {

/// Takes a multiple of `divisor` from a `rest` that is at least as large, leaving at most 1/128 of it or less than
/// `divisor`. Every operation but the division is exact. `mantissa` is that of `divisor`, from 1 to 2.
Term reduce_once(Term rest, Term divisor, Term mantissa) {
    const Term binade = (encoding(rest) & ~fraction_mask(rest)).bitcast(rest.type());
    const Term unit = (mantissa * (binade * rest.real(0x1p-8))).op(Op::Max, divisor);
    const Term quotient = (rest / unit).op(Op::Round);
    // The whole of `quotient * unit` could overflow.
    const Term coarse = (rest - (quotient - rest.real(1)) * head(unit)) - head(unit);
    const Term nearest = coarse - quotient * (unit - head(unit));
    return nearest.below(rest.real(0)).select(nearest + unit, nearest);
}

}  // namespace

Term floored_remainder(Term a, Term b) {
    const Term zero = a.real(0);
    const Term divisor = b.op(Op::Abs);
    const Term normal = divisor.below(least_normal(b)).select(divisor * b.real(0x1p64), divisor);
    const Term mantissa = ((encoding(normal) & fraction_mask(b)) | encoding(b.real(1))).bitcast(b.type());
    const Term is_defined = ~(a.op(Op::IsNan) | a.op(Op::IsInf) | b.op(Op::IsNan)) & divisor.above(zero);

    const ir::Values last = a.builder->while_loop(
        {is_defined.select(a.op(Op::Abs), zero)},
        [&](const ir::Values& rest) { return (is_defined & divisor.op(Op::Le, a.with(rest[0]))).value; },
        [&](const ir::Values& rest) { return ir::Values{reduce_once(a.with(rest[0]), divisor, mantissa)}; });
    const Term rest = a.with(last[0]);
    const Term magnitude = (rest.above(zero) & sign_bit(a).differs(sign_bit(b))).select(divisor - rest, rest);
    return is_defined.select(with_flipped_sign(magnitude, sign_bit(b)), a.real(NAN));
}

}  // namespace weft::passes::maths
