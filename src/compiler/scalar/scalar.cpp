#include "compiler/scalar/scalar.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/check.h"

namespace weft {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t low_mask(int bits) { return bits == 64 ? ~0ULL : (1ULL << bits) - 1; }

struct HalfFormat {
    int fraction_bits;
    int bias;

    explicit HalfFormat(Type type) : fraction_bits(type == Type::F16 ? 10 : 7), bias(type == Type::F16 ? 15 : 127) {}
    uint64_t infinity() const { return 0x7FFFU & ~low_mask(fraction_bits); }
};

/// Takes `long double`, which holds every 64-bit integer, so that any source is rounded only once.
uint64_t encode_half(HalfFormat format, long double value) {
    const uint64_t sign = std::signbit(value) ? 0x8000U : 0U;
    if (std::isnan(value)) return sign | format.infinity() | (1U << (format.fraction_bits - 1));
    if (std::isinf(value)) return sign | format.infinity();
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value), 1 - format.bias);
    const auto units = static_cast<uint64_t>(std::rint(std::ldexp(std::fabs(value), format.fraction_bits - exponent)));
    // The leading one in `units` carries into the exponent field.
    const uint64_t encoded = (static_cast<uint64_t>(exponent + format.bias - 1) << format.fraction_bits) + units;
    return sign | std::min(encoded, format.infinity());
}

double decode_half(HalfFormat format, uint64_t bits) {
    const uint64_t magnitude = bits & 0x7FFFU;
    const double sign = (bits & 0x8000U) != 0 ? -1.0 : 1.0;
    if (magnitude > format.infinity()) return std::copysign(std::nan(""), sign);
    if (magnitude == format.infinity()) return sign * kInfinity;
    const int field = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
    const uint64_t units = magnitude - (static_cast<uint64_t>(field - 1) << format.fraction_bits);
    return sign * std::ldexp(static_cast<double>(units), field - format.bias - format.fraction_bits);
}

template <typename Number>
Scalar to_float(Type type, Number value) {
    if (type == Type::F32) return {type, std::bit_cast<uint32_t>(static_cast<float>(value))};
    if (type == Type::F64) return {type, std::bit_cast<uint64_t>(static_cast<double>(value))};
    return {type, encode_half(HalfFormat(type), static_cast<long double>(value))};
}

Scalar cast(Type type, Scalar from) {
    if (is_float(from.type)) return Scalar::of_float(type, from.as_float());
    if (from.type == Type::U64 && is_float(type)) return to_float(type, from.bits);
    return Scalar::of_int(type, from.as_int());
}

/// The floored quotient and remainder.
std::pair<uint64_t, uint64_t> divide(Scalar a, Scalar b) {
    if (b.bits == 0) return {0, 0};
    if (!is_signed(a.type)) return {a.bits / b.bits, a.bits % b.bits};
    if (b.as_int() == -1) return {0 - a.bits, 0};
    const int64_t quotient = a.as_int() / b.as_int();
    const int64_t remainder = a.as_int() % b.as_int();
    if (remainder != 0 && (remainder < 0) != (b.as_int() < 0)) return {quotient - 1, remainder + b.as_int()};
    return {quotient, remainder};
}

uint64_t integer_operation(Op op, Scalar a, Scalar b) {
    const bool less = is_signed(a.type) ? a.as_int() < b.as_int() : a.bits < b.bits;
    const bool negative = is_signed(a.type) && a.as_int() < 0;
    const bool shifts_out = b.bits >= static_cast<uint64_t>(bits_of(a.type));
    switch (op) {
        case Op::Neg: return 0 - a.bits;
        case Op::Not: return a.type == Type::Bool ? a.bits ^ 1U : ~a.bits;
        case Op::Abs: return negative ? 0 - a.bits : a.bits;
        case Op::Add: return a.bits + b.bits;
        case Op::Sub: return a.bits - b.bits;
        case Op::Mul: return a.bits * b.bits;
        case Op::Div: return divide(a, b).first;
        case Op::Rem: return divide(a, b).second;
        case Op::CeilDiv: return divide(a, b).first + (divide(a, b).second != 0 ? 1 : 0);
        case Op::Shl: return shifts_out ? 0 : a.bits << b.bits;
        case Op::Shr:
            if (negative) return shifts_out ? ~0ULL : ~(~a.bits >> b.bits);
            return shifts_out ? 0 : a.bits >> b.bits;
        case Op::And: return a.bits & b.bits;
        case Op::Or: return a.bits | b.bits;
        case Op::Xor: return a.bits ^ b.bits;
        case Op::Min: return less ? a.bits : b.bits;
        case Op::Max: return less ? b.bits : a.bits;
        case Op::Eq: return a.bits == b.bits;
        case Op::Ne: return a.bits != b.bits;
        case Op::Lt: return less;
        case Op::Le: return less || a.bits == b.bits;
        case Op::Popcount: return std::popcount(a.bits & low_mask(bits_of(a.type)));
        default: WEFT_UNREACHABLE("not an integer operation");
    }
}

bool float_test(Op op, double a, double b) {
    switch (op) {
        case Op::Eq: return a == b;
        case Op::Ne: return a != b;
        case Op::Lt: return a < b;
        case Op::Le: return a <= b;
        case Op::IsNan: return std::isnan(a);
        default: return std::isinf(a);
    }
}

double floored_remainder(double a, double b) {
    const double remainder = std::fmod(a, b);
    if (remainder == 0) return std::copysign(0.0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// `f64` has over twice the digits of `f32`, so rounding these results again gives what `f32` arithmetic gives.
double float_operation(Op op, double a, double b) {
    switch (op) {
        case Op::Neg: return -a;
        case Op::Abs: return std::fabs(a);
        case Op::Add: return a + b;
        case Op::Sub: return a - b;
        case Op::Mul: return a * b;
        case Op::Div: return a / b;
        case Op::Rem: return floored_remainder(a, b);
        case Op::Min: return std::fmin(a, b);
        case Op::Max: return std::fmax(a, b);
        case Op::Floor: return std::floor(a);
        case Op::Ceil: return std::ceil(a);
        case Op::Trunc: return std::trunc(a);
        case Op::Round: return std::rint(a);
        case Op::Sqrt: return std::sqrt(a);
        case Op::Rsqrt: return 1 / std::sqrt(a);
        case Op::Exp: return std::exp(a);
        case Op::Log: return std::log(a);
        case Op::Pow: return std::pow(a, b);
        case Op::Sin: return std::sin(a);
        case Op::Cos: return std::cos(a);
        case Op::Tanh: return std::tanh(a);
        case Op::Erf: return std::erf(a);
        case Op::Exp2: return std::exp2(a);
        case Op::Expm1: return std::expm1(a);
        case Op::Log2: return std::log2(a);
        case Op::Log1p: return std::log1p(a);
        case Op::Tan: return std::tan(a);
        case Op::Asin: return std::asin(a);
        case Op::Acos: return std::acos(a);
        case Op::Atan: return std::atan(a);
        case Op::Cbrt: return std::cbrt(a);
        case Op::Hypot: return std::hypot(a, b);
        case Op::Atan2: return std::atan2(a, b);
        default: WEFT_UNREACHABLE("not a float operation");
    }
}

Scalar fused_multiply_add(Type type, double a, double b, double c) {
    if (type == Type::F64) return to_float(type, std::fma(a, b, c));
    return to_float(type, std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c)));
}

}  // namespace

Scalar Scalar::of_bits(Type type, uint64_t raw) {
    const int unused = 64 - bits_of(type);
    if (type == Type::Bool) return of_bool((raw & 0xFFU) != 0);
    if (is_signed(type)) return {type, static_cast<uint64_t>(static_cast<int64_t>(raw << unused) >> unused)};
    return {type, raw & low_mask(bits_of(type))};
}

Scalar Scalar::of_int(Type type, int64_t value) {
    if (type == Type::Bool) return of_bool(value != 0);
    return is_float(type) ? to_float(type, value) : of_bits(type, static_cast<uint64_t>(value));
}

Scalar Scalar::of_float(Type type, double value) {
    if (is_float(type)) return to_float(type, value);
    if (type == Type::Bool) return of_bool(value != 0);
    if (std::isnan(value)) return {type, 0};
    if (value <= lowest(type).as_float()) return lowest(type);
    if (value >= highest(type).as_float()) return highest(type);
    return is_signed(type) ? of_int(type, static_cast<int64_t>(value)) : of_bits(type, static_cast<uint64_t>(value));
}

Scalar Scalar::lowest(Type type) {
    if (is_float(type)) return to_float(type, -kInfinity);
    return {type, is_signed(type) ? ~low_mask(bits_of(type) - 1) : 0};
}

Scalar Scalar::highest(Type type) {
    if (is_float(type)) return to_float(type, kInfinity);
    return type == Type::Bool ? of_bool(true) : Scalar{type, low_mask(bits_of(type) - (is_signed(type) ? 1 : 0))};
}

double Scalar::as_float() const {
    if (type == Type::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (type == Type::F64) return std::bit_cast<double>(bits);
    if (is_half(type)) return decode_half(HalfFormat(type), bits);
    return is_signed(type) ? static_cast<double>(as_int()) : static_cast<double>(bits);
}

std::string Scalar::to_string() const {
    if (type == Type::Bool) return bits != 0 ? "true" : "false";
    if (!is_float(type)) return is_signed(type) ? std::to_string(as_int()) : std::to_string(bits);
    const std::string text =
        type == Type::F64 ? fmt::format("{}", as_float()) : fmt::format("{}", static_cast<float>(as_float()));
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

Scalar evaluate(Op op, Type type, std::span<const Scalar> operands) {
    const Scalar a = operands[0];
    const Scalar b = operands.size() > 1 ? operands[1] : a;
    switch (op) {
        case Op::Select: return a.bits != 0 ? b : operands[2];
        case Op::Cast: return cast(type, a);
        case Op::Bitcast: return Scalar::of_bits(type, a.bits);
        case Op::Fma: return fused_multiply_add(type, a.as_float(), b.as_float(), operands[2].as_float());
        default: break;
    }
    if (!is_float(a.type)) return Scalar::of_bits(type, integer_operation(op, a, b));
    if (yields_bool(op)) return Scalar::of_bool(float_test(op, a.as_float(), b.as_float()));
    return to_float(type, float_operation(op, a.as_float(), b.as_float()));
}

}  // namespace weft
