// The functions that are written in terms of `exp`, `log`, `sin`, `cos` and `atan2`.
#include <cmath>
#include <numbers>

#include "compiler/passes/maths/formulas.h"

namespace weft::passes::maths {
namespace {

Term quotient(Term a, Term b) { return a.op(Op::Div, b); }
Term with_sign_of(Term x, Term magnitude) { return with_flipped_sign(magnitude, sign_bit(x)); }

/// Returns the sum of `coefficient(k) * x^k` over the first `count` values of k.
template <typename Coefficient>
Term series(Term x, int count, Coefficient coefficient) {
    Term sum = x.real(coefficient(count - 1));
    for (int k = count - 1; k-- > 0;) sum = fma(sum, x, x.real(coefficient(k)));
    return sum;
}

/// Least-squares fits: of erf(x) / x in x^2 below 1, and of log(erfc(x)) in x - 1 above.
Term erf(Term x) {
    const Term size = x.op(Op::Abs);
    const Term near =
        x *
        polynomial(
            x * x,
            {1.12837917, -0.376126269, 0.112835975, -0.0268543288, 0.00518931194, -0.000801885499, 7.88249711e-05},
            {1.1283791670955126, -0.37612638903183748, 0.11283791670954882, -0.026866170645077334, 0.005223977624823223,
             -0.00085483269811296655, 0.00012055331122299266, -1.4925595519506043e-05, 1.6461004480962034e-06,
             -1.6350354461959655e-07, 1.4660051998394848e-08, -1.1373902296430911e-09, 5.9589307431349414e-11});
    const Term rest = polynomial(
        size.op(Op::Min, pick(x, 4, 6)) - x.real(1),
        {-1.84960556, -2.63896286, -0.843167284, -0.0413019901, 0.00956111276, -0.00159753138, 0.000131950379},
        {-1.8496055099332482, -2.6389675142347597, -0.84310725636029393, -0.041561098006485268, 0.010033824978366267,
         -0.0019778999358297344, 0.00023731119070389951, 2.6310896729958471e-05, -2.722741237742816e-05,
         9.7112788531284262e-06, -2.1727141888691098e-06, 2.3530300446991534e-07, 4.1389640020456183e-08,
         -2.6878721891304516e-08, 6.73730041751347e-09, -9.9689832950319485e-10, 8.4775193534224324e-11,
         -3.2049179074699709e-12});
    return size.above(x.real(1)).select(with_sign_of(x, x.real(1) - rest.op(Op::Exp)), near);
}

Term exp2(Term x) {
    const Term limit = pick(x, 160, 1100);
    const Term held = x.op(Op::Max, limit.op(Op::Neg)).op(Op::Min, limit);
    const Term whole = held.op(Op::Round);
    const auto power_of_two = [&](Term exponent) {
        return ((exponent + exponent_bias(x)).cast(encoding(x).type()) << fraction_bits(x)).bitcast(x.type());
    };
    // Two factors reach the subnormals and infinity.
    const Term exponent = whole.cast(Type::I32);
    const Term rest = (held - whole) * x.real(std::numbers::ln2);
    const Term result = (is_f32(x) ? polynomial(rest, kExpF32, {}) : rest.op(Op::Exp)) * power_of_two(exponent >> 1) *
                        power_of_two(exponent - (exponent >> 1));
    return x.op(Op::IsNan).select(x, result);
}

/// It takes the formula for `exp`, since a shader's own is too rough.
Term expm1(Term x) {
    const Term near = x * series(x, is_f32(x) ? 9 : 17, [](int k) { return 1 / std::tgamma(k + 2); });
    return x.op(Op::Abs).below(x.real(0.7)).select(near, exp(x) - x.real(1));
}

/// Takes the exponent out first, so that a power of two gives a whole number.
Term log2(Term x) {
    const Term offset = encoding(x.real(1)) - encoding(x.real(std::numbers::sqrt2 / 2));
    const Term is_normal = least_normal(x).op(Op::Le, x) & x.below(x.real(INFINITY));
    const Term shifted = encoding(x) + offset;
    const Term exponent = (shifted >> fraction_bits(x)).cast(Type::I32) - exponent_bias(x);
    const Term fraction = (((shifted & fraction_mask(x)) | encoding(x.real(1))) - offset).bitcast(x.type());
    return fma(is_normal.select(fraction, x).op(Op::Log), x.real(std::numbers::log2e),
               is_normal.select(exponent.cast(x.type()), x.real(0)));
}

/// Near 0 it is 2 atanh(s), where s = x / (2 + x) and so 2 s = x - s x.
Term log1p(Term x) {
    const Term s = quotient(x, x + x.real(2));
    const Term tail = s * s * series(s * s, is_f32(x) ? 7 : 16, [](int k) { return 2.0 / (2 * k + 3); });
    const Term is_near = x.above(x.real(-0.5)) & x.below(x.real(1));
    return is_near.select(fma(s, tail - x, x), (x + x.real(1)).op(Op::Log));
}

Term cbrt(Term x) {
    const Term size = x.op(Op::Abs);
    const Term rough = (size.op(Op::Log) * x.real(1.0 / 3)).op(Op::Exp);
    const Term root = fma(quotient(size, rough * rough) - rough, x.real(1.0 / 3), rough);
    return (size.above(x.real(0)) & size.below(x.real(INFINITY))).select(with_sign_of(x, root), x);
}

/// A power of two keeps the squares in range.
Term hypot(Term x, Term y) {
    const Term larger = x.op(Op::Abs).op(Op::Max, y.op(Op::Abs));
    const auto [is_huge, is_tiny] =
        std::pair(larger.above(pick(x, 0x1p50, 0x1p450)), larger.below(pick(x, 0x1p-50, 0x1p-450)));
    const auto [up, down] = std::pair(pick(x, 0x1p90, 0x1p650), pick(x, 0x1p-90, 0x1p-650));
    const Term scale = is_huge.select(down, is_tiny.select(up, x.real(1)));
    const auto [a, b] = std::pair(x * scale, y * scale);
    const Term length = fma(a, a, b * b).op(Op::Sqrt) * is_huge.select(up, is_tiny.select(down, x.real(1)));
    return (x.op(Op::IsInf) | y.op(Op::IsInf)).select(x.real(INFINITY), length);
}

/// A shader's comparisons need not see a NaN, so `atan2` would not pass one on.
Term within_one(Term x, Term result) {
    return (x.op(Op::IsNan) | x.op(Op::Abs).above(x.real(1))).select(x.real(NAN), result);
}

/// Returns the cosine that goes with a sine.
Term other_side(Term x) { return ((x.real(1) - x) * (x.real(1) + x)).op(Op::Sqrt); }

}  // namespace

Term derived(Op op, Term x, Term y) {
    switch (op) {
        case Op::Erf: return erf(x);
        case Op::Exp2: return exp2(x);
        case Op::Expm1: return expm1(x);
        case Op::Log2: return log2(x);
        case Op::Log1p: return log1p(x);
        case Op::Tan: return quotient(x.op(Op::Sin), x.op(Op::Cos));
        case Op::Asin: return within_one(x, x.op(Op::Atan2, other_side(x)));
        case Op::Acos: return within_one(x, other_side(x).op(Op::Atan2, x));
        case Op::Atan: return x.op(Op::IsNan).select(x, x.op(Op::Atan2, x.real(1)));
        case Op::Cbrt: return cbrt(x);
        default: return hypot(x, y);
    }
}

}  // namespace weft::passes::maths
