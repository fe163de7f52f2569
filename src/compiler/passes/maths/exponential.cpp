#include <cmath>
#include <numbers>

#include "compiler/passes/maths/formulas.h"

namespace weft::passes::maths {
namespace {

Term ln2_head(Term x) { return pick(x, kLn2HeadF32, 0x1.62e43p-1); }
Term ln2_tail(Term x) { return pick(x, kLn2TailF32, -0x1.05c610ca86c39p-29); }

/// `mantissa` times 2 to the power `exponent`.
struct Scaled {
    Term mantissa;
    Term exponent;
};

/// Takes the argument as `whole`, and more exactly as `high + low`.
Scaled exp_parts(Term whole, Term high, std::optional<Term> low) {
    const Rounded n = round_product(whole, std::numbers::log2e);
    const Term coarse = fma(n.real, ln2_head(high).op(Op::Neg), high);
    const Term r = fma(n.real, ln2_tail(high).op(Op::Neg), low ? coarse + *low : coarse);
    return {polynomial(r, kExpF32,
                       {1, 1, 0.5000000000000011, 0.16666666666666408, 0.04166666666652801, 0.008333333333496505,
                        0.0013888888944274531, 0.00019841269503816688, 2.4801492360296622e-05, 2.7557587312534545e-06,
                        2.763053400643036e-07, 2.5000255478749683e-08}),
            n.bits};
}

/// For a result that is a normal number.
Term add_to_exponent(Term x, Term amount) {
    return (encoding(x) + (amount.cast(encoding(x).type()) << fraction_bits(x))).bitcast(x.type());
}

/// Unless floats are strict, a subnormal result is 0: making one costs a CPU a hundred cycles.
Term exp_of(Term whole, Term high, std::optional<Term> low) {
    const Scaled parts = exp_parts(whole, high, low);
    Term result = add_to_exponent(parts.mantissa, parts.exponent);
    Term lowest = pick(whole, -87.33654022, -708.3964185322641);
    if (whole.builder->kernel().strict_float || low) {
        const Term half = parts.exponent >> 1;
        result = add_to_exponent(parts.mantissa, half) * add_to_exponent(whole.real(1), parts.exponent - half);
        lowest = pick(whole, -104, -746);
    }
    const Term highest = low ? pick(whole, 89, 710) : pick(whole, 88.72283173, 709.782712893384);
    const Term beyond = whole + whole.real(INFINITY);  // NaN stays NaN.
    return whole.below(lowest).select(whole.real(0), whole.op(Op::Le, highest).select(result, beyond));
}

/// Splits a positive finite number so that the mantissa is between sqrt(1/2) and sqrt(2). The exponent is a float.
Scaled log_parts(Term x) {
    const Term is_subnormal = x.below(least_normal(x));
    const Term normal = is_subnormal.select(x * x.real(0x1p64), x);
    const Term start = encoding(x.real(std::numbers::sqrt2 / 2));
    const Term shifted = encoding(normal) + (encoding(x.real(1)) - start);
    const Term field = (shifted >> fraction_bits(x)).cast(Type::I32).cast(x.type());
    const Term bias = is_subnormal.select(x.real(exponent_bias(x) + 64), x.real(exponent_bias(x)));
    return {((shifted & fraction_mask(x)) + start).bitcast(x.type()), field - bias};
}

/// A number with about half as many digits again as a float: a short part and a correction.
struct Pair {
    Term high;
    Term low;
};

/// The result's high part is exact, and not short.
Pair product(Pair a, Pair b) { return {a.high * b.high, fma(a.low, b.high + b.low, a.high * b.low)}; }

Pair shortened(Pair a) {
    const Term high = head(a.high + a.low);
    return {high, (a.high - high) + a.low};
}

/// `a` is 0 or the larger.
Pair sum(Pair a, Pair b) {
    const Term low = a.low + b.low;
    const Term high = head((a.high + b.high) + low);
    return {high, ((a.high - high) + b.high) + low};
}

/// log(m) = 2 atanh(s) = s (2 + z (2/3 + z q(z))), where s = (m - 1) / (m + 1) and z = s s.
Pair precise_log(Term x) {
    const Scaled parts = log_parts(x);
    const Term f = parts.mantissa - x.real(1);
    const Term inverse = x.real(1) / (f + x.real(2));
    const Term s_high = head(f * inverse);
    const Term residual = ((f - (s_high + s_high)) - s_high * head(f)) - s_high * (f - head(f));
    const Pair s = {s_high, residual * inverse};
    const Pair z = shortened(product(s, s));

    const Term z_whole = z.high + z.low;
    const Term q = polynomial(z_whole, {0.400001526, 0.285470277, 0.23421219},
                              {0.4000000000000229, 0.2857142857008266, 0.22222222523081414, 0.18181784079559485,
                               0.15386771053758758, 0.13256487923515828, 0.13199478842353443});
    const Pair two_thirds = {pick(x, 0x1.554p-1, 0x1.555555p-1), pick(x, 0x1p-11 / 3, 0x1p-25 / 3)};
    const Pair series = sum({x.real(2), x.real(0)}, product(z, {two_thirds.high, fma(z_whole, q, two_thirds.low)}));
    return sum({parts.exponent * ln2_head(x), parts.exponent * ln2_tail(x)}, product(s, series));
}

Term ordinary_pow(Term base, Term power) {
    const Pair exponent = product({head(power), power - head(power)}, precise_log(base));
    return exp_of(exponent.high + exponent.low, exponent.high, exponent.low);
}

}  // namespace

Term exp(Term x) { return exp_of(x, x, std::nullopt); }

/// log(1 + f) = 2 atanh(s) = f - s (f - z p(z)), where s = f / (2 + f) and z = s s.
Term log(Term x) {
    const Scaled parts = log_parts(x);
    const Term f = parts.mantissa - x.real(1);
    const Term s = f / (f + x.real(2));
    const Term z = s * s;
    const Term p = polynomial(z, {0.666667759, 0.399774432, 0.29874593},
                              {0.6666666666666735, 0.39999999999407027, 0.28571428744254174, 0.22222198365977044,
                               0.18183575860085405, 0.15313736902156114, 0.1479926513790581});
    const Term correction = fma(s, fma(z, p, f.op(Op::Neg)), parts.exponent * ln2_tail(x));
    const Term result = fma(parts.exponent, ln2_head(x), correction + f);

    const Term positive = x.below(x.real(INFINITY)).select(result, x);
    const Term otherwise = x.equals(x.real(0)).select(x.real(-INFINITY), x.real(NAN));
    return x.above(x.real(0)).select(positive, otherwise);
}

Term pow(Term x, Term y, bool has_core) {
    const Term zero = x.real(0);
    const Term one = x.real(1);
    const Term infinity = x.real(INFINITY);
    const Term base = x.op(Op::Abs);

    // Any power this large overflows or underflows, except those of 1.
    const Term power = y.op(Op::Min, x.real(0x1p100)).op(Op::Max, x.real(-0x1p100));
    const Term ordinary = has_core ? base.op(Op::Pow, power) : ordinary_pow(base, power);
    const Term extreme = (base.equals(zero) ^ y.below(zero)).select(zero, infinity);
    const Term is_extreme = base.equals(zero) | base.equals(infinity);
    const Term magnitude = is_extreme.select(extreme, ordinary);

    const Term is_whole = y.op(Op::Trunc).equals(y);
    const Term half = y * y.real(0.5);
    const Term is_odd = is_whole & half.op(Op::Trunc).differs(half);
    const Term result = is_odd.select(with_flipped_sign(magnitude, sign_bit(x)), magnitude);
    const Term is_nan = x.op(Op::IsNan) | y.op(Op::IsNan) | (x.below(zero) & ~is_whole & ~is_extreme);
    return (y.equals(zero) | x.equals(one)).select(one, is_nan.select(x.real(NAN), result));
}

Term tanh(Term x) {
    const Term a = x.op(Op::Abs);
    const Term z = a * a;
    const Term p =
        polynomial(z, {-0.333332837, 0.133314908, -0.0537435003, 0.0206505898, -0.00571704982},
                   {-0.33333333333333315, 0.1333333333332989, -0.053968253966134326, 0.02186948847065177,
                    -0.008863234341471208, 0.0035921142710125843, -0.0014557276152094064, 0.0005894586168087673,
                    -0.00023703010920368128, 9.158978659133716e-05, -3.021795674700866e-05, 6.055631656362148e-06});
    const Term doubled = (a + a).op(Op::Min, x.real(40));
    const Scaled parts = exp_parts(doubled, doubled, std::nullopt);
    const Term large = x.real(1) - x.real(2) / (add_to_exponent(parts.mantissa, parts.exponent) + x.real(1));
    return with_flipped_sign(a.above(x.real(0.625)).select(large, fma(a, z * p, a)), sign_bit(x));
}

}  // namespace weft::passes::maths
