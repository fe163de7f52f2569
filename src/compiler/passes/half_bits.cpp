#include "compiler/passes/half_bits.h"

namespace weft::passes {
namespace {

using ir::Term;

constexpr uint32_t kF32Infinity = 0x7F800000;
constexpr uint32_t kF16Infinity = 0x7C00;
constexpr uint32_t kF16LeastNormal = 0x400;
constexpr uint32_t kF16Shift = 13;
constexpr uint32_t kF16Rebias = (127U - 15U) << 23U;

Term shift_to_nearest_even(Term bits, uint32_t count) {
    return (bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

/// Rounds to odd: the lowest bit records that something was cut off.
Term f64_to_odd_f32(Term value) {
    const Term nearest = value.cast(Type::F32);
    const Term exact = value.op(Op::Abs);
    const Term rounded = nearest.cast(Type::F64).op(Op::Abs);
    const Term toward_zero = nearest.bitcast(Type::U32) - rounded.above(exact).cast(Type::U32);
    return (toward_zero | rounded.differs(exact).cast(Type::U32)).bitcast(Type::F32);
}

/// Folds low bits into one sticky bit until 11 to 24 are left, which an `f32` holds exactly.
Term integer_to_sticky_f32(Term value) {
    constexpr int kDigits = 24;
    constexpr int kStep = 14;
    const int width = bits_of(value.type());
    const Term magnitude = (is_signed(value.type()) ? value.op(Op::Abs) : value).cast(integer_type(width, false));
    Term low = magnitude.like(0);
    for (int kept = kDigits; kept < width; kept += kStep) {
        low = (magnitude >> kept).differs(0).select(low.like((1LL << (kept - kDigits + kStep)) - 1), low);
    }
    const Term result = ((magnitude | ((magnitude & low) + low)) & ~low).cast(Type::F32);
    return is_signed(value.type()) ? value.below(0).select(result.op(Op::Neg), result) : result;
}

}  // namespace

Term decode_half(Type half, Term bits) {
    if (half == Type::BF16) return (bits << 16).bitcast(Type::F32);
    const Term magnitude = bits & 0x7FFF;
    const Term units = magnitude.cast(Type::F32);
    const Term subnormal = (units * units.real(0x1p-24)).bitcast(Type::U32);
    const Term rebias = magnitude.below(kF16Infinity).select(bits.like(kF16Rebias), bits.like(2LL * kF16Rebias));
    const Term result = magnitude.below(kF16LeastNormal).select(subnormal, (magnitude << kF16Shift) + rebias);
    return (result | ((bits & 0x8000) << 16)).bitcast(Type::F32);
}

Term encode_half(Type half, Term value) {
    const Term bits = value.bitcast(Type::U32);
    const Term magnitude = bits & 0x7FFFFFFF;
    const Term is_nan = magnitude.above(kF32Infinity);
    if (half == Type::BF16) return is_nan.select((bits >> 16) | 0x40, shift_to_nearest_even(bits, 16));

    const Term least_normal = bits.like(kF16Rebias + (kF16LeastNormal << kF16Shift));
    const Term small = magnitude.op(Op::Min, least_normal).bitcast(Type::F32);
    const Term subnormal = (small * small.real(0x1p24)).op(Op::Round).cast(Type::U32, ir::flag::kPlain);
    const Term normal = shift_to_nearest_even(magnitude - kF16Rebias, kF16Shift).op(Op::Min, bits.like(kF16Infinity));
    const Term result = is_nan.select(bits.like(0x7E00), magnitude.below(least_normal).select(subnormal, normal));
    return result | ((bits >> 16) & 0x8000);
}

Term to_f32_before_half(Type half, Term value) {
    if (value.type() == Type::F64) return f64_to_odd_f32(value);
    // An integer that an f32 cannot hold is far beyond the largest f16.
    return half == Type::BF16 && is_integer(value.type()) ? integer_to_sticky_f32(value) : value.cast(Type::F32);
}

}  // namespace weft::passes
