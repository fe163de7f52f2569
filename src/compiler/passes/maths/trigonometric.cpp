#include <cmath>
#include <numbers>
#include <string_view>

#include "compiler/passes/maths/formulas.h"

namespace weft::passes::maths {
namespace {

using ir::flag::kPlain;
using std::numbers::pi;

/// An angle as `quadrant` right angles and a `rest` of at most half of one.
struct Reduced {
    Term rest;
    Term quadrant;
};

/// Subtracts pi / 2 in four parts, the first three short enough for exact products.
Reduced reduce_moderate(Term a) {
    const Rounded k = round_product(a, 2 / pi);
    Term rest = fma(k.real, pick(a, -0x1.922p0, -0x1.921fb544p0), a);
    rest = fma(k.real, pick(a, 0x1.2aep-18, -0x1.0b4611a6p-34), rest);
    rest = fma(k.real, pick(a, 0x1.deap-31, -0x1.3198a2ep-69), rest);
    return {fma(k.real, pick(a, -0x1.184698p-44, -0x1.b839a252049c1p-104), rest), k.bits};
}

constexpr int kDigitBits = 12;
constexpr int kBase = 1 << kDigitBits;
constexpr int kLeadingZeros = 4;

/// The digits of 2 / pi in base 4096. Entry `kLeadingZeros` is the one before the point.
ir::BufferId two_over_pi(ir::Kernel& kernel, bool for_f32) {
    constexpr std::string_view kHex =
        "A2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163ABDEBBC561B7246E3A424DD2E006492EEA09D1921CFE1DEB1CB129A7"
        "3EE88235F52EBB4484E99C7026B45F7E413991D639835339F49C845F8BBDF9283B1FF897FFDE05980FEF2F118B5A0A6D1F6D367ECF27CB"
        "09B74F463F669E5FEA2D7527BAC7EBE5F17B3D0739F78A5292EA6BFB5FB11F8D5D0856033046FC7B";
    ir::Buffer table{.name = "two_over_pi", .type = Type::I32, .space = ir::Space::Constant, .alignment = 16};
    table.data.resize(kLeadingZeros + 1);
    for (size_t i = 0; i < (for_f32 ? 20 : kHex.size() / 3); ++i) {
        table.data.push_back(std::stoull(std::string(kHex.substr(3 * i, 3)), nullptr, 16));
    }
    table.size = static_cast<uint32_t>(table.data.size());
    for (ir::BufferId id = 0; id < kernel.buffers.size(); ++id) {
        if (kernel.buffers[id].type == table.type && kernel.buffers[id].data == table.data) return id;
    }
    kernel.buffers.push_back(table);
    return static_cast<ir::BufferId>(kernel.buffers.size() - 1);
}

/// Multiplies by 2 / pi in base 4096, in only those columns that lie just after the point (Payne and Hanek's method).
Reduced reduce_huge(Term a) {
    ir::Builder& builder = *a.builder;
    const int digit_count = is_f32(a) ? 3 : 6;
    const int columns = is_f32(a) ? 7 : 12;
    const ir::BufferId table = two_over_pi(builder.kernel(), is_f32(a));

    // The last digit of `a` is in the column `place - kLeadingZeros`.
    const Term field = (encoding(a) >> fraction_bits(a)).cast(Type::I32, kPlain);
    const Term last_bit = field + (kLeadingZeros * kDigitBits - exponent_bias(a) - fraction_bits(a));
    const Term place = last_bit.op(Op::Max, field.like(0)).op(Op::Div, field.like(kDigitBits), kPlain);
    const Term scaling = ((place - kLeadingZeros) * kDigitBits).cast(encoding(a).type()) << fraction_bits(a);
    Term whole = (encoding(a) - scaling).bitcast(a.type());
    std::vector<Term> digits;
    for (int i = 0; i < digit_count; ++i) {
        const Term upper = (whole * a.real(1.0 / kBase)).op(Op::Floor);
        digits.push_back((whole - upper * a.real(kBase)).cast(Type::I32, kPlain));
        whole = upper;
    }

    // Carries the last column's total, the fraction so far, and one minus that fraction.
    const ir::Values initial = {builder.i32(0), a.real(0), a.real(0)};
    const ir::Values last =
        builder.for_loop(builder.i32(0), builder.i32(columns + 1), builder.i32(1), initial,
                         [&](ir::Value turn, const ir::Values& before) {
                             const Term previous = a.with(before[0]);
                             Term total = previous >> kDigitBits;
                             for (int i = 0; i < digit_count; ++i) {
                                 const Term at = (place + (columns + i) - a.with(turn)).cast(Type::Index, kPlain);
                                 total = total + digits[i] * a.with(builder.load(table, at, builder.boolean(true)));
                             }
                             const Term digit = (previous & (kBase - 1)).cast(a.type());
                             return ir::Values{total, (a.with(before[1]) + digit) * a.real(1.0 / kBase),
                                               (a.with(before[2]) + (a.real(kBase - 1) - digit)) * a.real(1.0 / kBase)};
                         });
    const Term rounds_up = a.with(last[1]).above(a.real(0.5));
    const Term fraction = rounds_up.select(a.with(last[2]).op(Op::Neg), a.with(last[1]));
    return {a.op(Op::IsInf).select(a.real(NAN), fraction * a.real(pi / 2)),
            a.with(last[0]) + rounds_up.cast(Type::I32)};
}

/// sin(a + quarter_turns pi / 2), for an `a` that is not negative.
Term shifted_sine(Term a, int quarter_turns) {
    const Reduced moderate = reduce_moderate(a);
    const ir::Values reduced = a.builder->if_else(
        a.above(pick(a, 0x1p12, 0x1p20)),
        [&] {
            const Reduced huge = reduce_huge(a);
            return ir::Values{huge.rest, huge.quadrant};
        },
        [&] { return ir::Values{moderate.rest, moderate.quadrant}; });
    const Term r = a.with(reduced[0]);
    const Term quadrant = a.with(reduced[1]) + quarter_turns;

    const Term z = r * r;
    const Term p = polynomial(z, {-0.166666552, 0.00833216868, -0.00019516013},
                              {-0.16666666666666632, 0.008333333333322205, -0.00019841269829633094,
                               2.7557313628814638e-06, -2.505074787339075e-08, 1.5896182411055815e-10});
    const Term cosine = polynomial(z, {1, -0.5, 0.0416666232, -0.00138867472, 2.43888189e-05},
                                   {1, -0.5, 0.041666666666666484, -0.001388888888886341, 2.480158728474465e-05,
                                    -2.7557313268789473e-07, 2.087559948749555e-09, -1.1354058445337031e-11});
    const Term magnitude = (quadrant & 1).equals(0).select(fma(r, z * p, r), cosine);
    return with_flipped_sign(magnitude, (quadrant & 2).cast(encoding(a).type()) << (bits_of(a.type()) - 2));
}

}  // namespace

Term sin(Term x) { return with_flipped_sign(shifted_sine(x.op(Op::Abs), 0), sign_bit(x)); }

Term cos(Term x) { return shifted_sine(x.op(Op::Abs), 1); }

Term atan2(Term y, Term x) {
    const Term is_steep = y.op(Op::Abs).above(x.op(Op::Abs));
    const Term shorter = is_steep.select(x.op(Op::Abs), y.op(Op::Abs));
    const Term longer = is_steep.select(y.op(Op::Abs), x.op(Op::Abs));
    const Term diagonal = longer.equals(x.real(0)).select(x.real(0), x.real(1));
    const Term t = shorter.equals(longer).select(diagonal, shorter / longer);

    const Term z = t * t;
    const Term p =
        polynomial(z,
                   {-0.333331674, 0.199941367, -0.142142102, 0.106789447, -0.075805895, 0.0435536839, -0.0165812783,
                    0.00297461497},
                   {-0.33333333333333093,  0.1999999999995545,   -0.14285714282803022,    0.11111111013671979,
                    -0.09090907119591139,  0.07692281190264032,  -0.06666415023219635,    0.05880592693645491,
                    -0.05253806122969696,  0.04723295155015548,  -0.04221722184432382,    0.03669360921766808,
                    -0.02998568939651203,  0.0220852853159571,   -0.013995106077646664,   0.0072634392892491064,
                    -0.002919383500663617, 0.000843499382270189, -0.00015480030799877017, 1.3489613089598934e-05});
    const Term in_octant = fma(t, z * p, t);
    const Term in_quadrant = is_steep.select(x.real(pi / 2) - in_octant, in_octant);
    const Term angle = sign_bit(x).equals(0).select(in_quadrant, x.real(pi) - in_quadrant);
    return with_flipped_sign(angle, sign_bit(y));
}

}  // namespace weft::passes::maths
