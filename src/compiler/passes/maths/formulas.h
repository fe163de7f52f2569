// The maths functions as formulas on `f32` or `f64`, and what they share. Each polynomial is a minimax fit.
//
// A target's `fma` may or may not be fused. So where a product has to be exact, its factors
// are short: they have at most half the digits.
#pragma once

#include <initializer_list>

#include "compiler/ir/term.h"

namespace weft::passes::maths {

using ir::Term;

Term exp(Term x);
Term log(Term x);
/// With `has_core`, the target's own `pow` takes a positive finite base and an exponent of at most 2^100 in size.
Term pow(Term x, Term y, bool has_core);
Term tanh(Term x);
Term sin(Term x);
Term cos(Term x);
Term atan2(Term y, Term x);
/// For an `op` that `is_derived`. The result may hold the functions above.
Term derived(Op op, Term x, Term y);
Term floored_remainder(Term a, Term b);
Term exact_quotient(Term a, Term b);
Term exact_sqrt(Term x);

constexpr double kLn2HeadF32 = 0x1.62ep-1;
constexpr double kLn2TailF32 = 0x1.0bfbe8p-15;
/// exp(r), for an r of up to ln(2) / 2.
inline constexpr std::initializer_list<double> kExpF32 = {
    1, 1, 0.49999994, 0.166665196, 0.0416684002, 0.00836885534, 0.00138145406};

inline bool is_f32(Term x) { return x.type() == Type::F32; }
inline int fraction_bits(Term x) { return is_f32(x) ? 23 : 52; }
inline int exponent_bias(Term x) { return is_f32(x) ? 127 : 1023; }
inline int64_t fraction_mask(Term x) { return (int64_t{1} << fraction_bits(x)) - 1; }
/// A constant that depends on the precision.
inline Term pick(Term x, double for_f32, double for_f64) { return x.real(is_f32(x) ? for_f32 : for_f64); }
inline Term least_normal(Term x) { return pick(x, 0x1p-126, 0x1p-1022); }

inline Term encoding(Term x) { return x.bitcast(is_f32(x) ? Type::U32 : Type::U64); }
inline Term sign_bit(Term x) { return encoding(x) & (uint64_t{1} << (bits_of(x.type()) - 1)); }
inline Term with_flipped_sign(Term x, Term sign) { return (encoding(x) ^ sign).bitcast(x.type()); }
/// The leading half of the digits.
inline Term head(Term x) { return (encoding(x) & (is_f32(x) ? ~0xFFFLL : ~0x7FFFFFFLL)).bitcast(x.type()); }

inline Term operator/(Term a, Term b) { return a.op(Op::Div, b, ir::flag::kPlain); }
inline Term fma(Term a, Term b, Term c) { return a.with(a.builder->op(Op::Fma, {a, b, c})); }

/// Coefficients rise from the constant one.
inline Term polynomial(Term x, std::initializer_list<double> for_f32, std::initializer_list<double> for_f64) {
    const std::initializer_list<double> coefficients = is_f32(x) ? for_f32 : for_f64;
    const double* next = coefficients.end() - 1;
    Term sum = x.real(*next);
    while (next != coefficients.begin()) sum = fma(sum, x, x.real(*--next));
    return sum;
}

/// A whole number, as a float and as the low bits of an `i32`.
struct Rounded {
    Term real;
    Term bits;
};

/// The whole number nearest to `x * scale`, for a product below 2^22.
inline Rounded round_product(Term x, double scale) {
    if (!is_f32(x)) {
        const Term real = (x * x.real(scale)).op(Op::Round);
        return {real, real.cast(Type::I32, ir::flag::kPlain)};
    }
    // The last digit of this sum is worth 1. It is undone on integers, where no driver can cancel it.
    const Term shift = x.real(0x1.8p23);
    const Term whole = fma(x, x.real(scale), shift).bitcast(Type::I32) - shift.bitcast(Type::I32);
    return {whole.cast(Type::F32), whole};
}

}  // namespace weft::passes::maths
