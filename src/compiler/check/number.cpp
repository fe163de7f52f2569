#include "compiler/check/number.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "compiler/syntax/fail.h"
#include "support/check.h"

namespace weft::check {
namespace {

using Wide = __int128;

[[noreturn]] void too_large(Location location) {
    fail(location, "this constant is too large to compute", "untyped integers have 128 bits, the sign included");
}

[[noreturn]] void malformed(const std::string& literal, Location location) {
    fail(location, fmt::format("'{}' is not a number", literal),
         "numbers look like 42, 0xFF, 0b101, 0.5 and 1e-5, with no suffix; a cast gives a type: 'u8(42)'");
}

Wide checked(Op op, Wide a, Wide b, Location location) {
    Wide result = 0;
    const bool overflows = op == Op::Add   ? __builtin_add_overflow(a, b, &result)
                           : op == Op::Sub ? __builtin_sub_overflow(a, b, &result)
                                           : __builtin_mul_overflow(a, b, &result);
    if (overflows) too_large(location);
    return result;
}

Wide shift_left(Wide value, Wide count, Location location) {
    if (count < 0) return 0;
    for (; count > 0 && value != 0; --count) value = checked(Op::Add, value, value, location);
    return value;
}

Wide divide(Op op, Wide a, Wide b, Location location) {
    if (b == 0) return 0;
    if (b == -1) return op == Op::Rem ? 0 : checked(Op::Sub, 0, a, location);
    const Wide remainder = a % b;
    const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if (op == Op::Rem) return rounded_up ? remainder + b : remainder;
    return (a / b) - (rounded_up ? 1 : 0) + (op == Op::CeilDiv && remainder != 0 ? 1 : 0);
}

Wide fold_integers(Op op, Wide a, Wide b, Location location) {
    switch (op) {
        case Op::Neg: return checked(Op::Sub, 0, a, location);
        case Op::Abs: return a < 0 ? checked(Op::Sub, 0, a, location) : a;
        case Op::Not: return ~a;
        case Op::Add:
        case Op::Sub:
        case Op::Mul: return checked(op, a, b, location);
        case Op::Div:
        case Op::Rem:
        case Op::CeilDiv: return divide(op, a, b, location);
        case Op::Shl: return shift_left(a, b, location);
        case Op::Shr: return a >> (b < 0 || b > 127 ? 127 : b);
        case Op::And: return a & b;
        case Op::Or: return a | b;
        case Op::Xor: return a ^ b;
        case Op::Min: return std::min(a, b);
        case Op::Max: return std::max(a, b);
        case Op::Popcount:
            if (a < 0) fail(location, "a negative constant needs a type before its bits are counted", "cast it");
            return std::popcount(static_cast<uint64_t>(a)) + std::popcount(static_cast<uint64_t>(a >> 64));
        default: WEFT_UNREACHABLE("not an integer operation");
    }
}

long double fold_reals(Op op, long double a, long double b) {
    switch (op) {
        case Op::Neg: return -a;
        case Op::Abs: return std::fabs(a);
        case Op::Add: return a + b;
        case Op::Sub: return a - b;
        case Op::Mul: return a * b;
        case Op::Div: return a / b;
        case Op::Rem: {
            const long double remainder = std::fmod(a, b);
            if (remainder == 0) return std::copysign(0.0L, b);
            return (remainder < 0) != (b < 0) ? remainder + b : remainder;
        }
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

template <typename T>
bool compare(Op op, T a, T b) {
    if (op == Op::Eq || op == Op::Ne) return (a == b) == (op == Op::Eq);
    return op == Op::Lt ? a < b : a <= b;
}

Number parse_real(const std::string& digits, const std::string& literal, Location location) {
    const char* end = digits.data() + digits.size();
    // As a double where it can be: by way of a wider type, an `f64` literal would be rounded twice.
    double narrow = 0;
    const auto [stop, problem] = std::from_chars(digits.data(), end, narrow);
    if (stop != end) malformed(literal, location);
    if (problem == std::errc()) return Number::of_real(narrow);
    long double wide = 0;
    if (std::from_chars(digits.data(), end, wide).ec != std::errc()) {
        fail(location, fmt::format("the exponent of '{}' is out of range", literal));
    }
    return Number::of_real(wide);
}

/// Rounds to a double so that rounding again, to a narrower type, is as good as rounding once.
double round_to_odd(long double value) {
    const auto nearest = static_cast<double>(value);
    if (nearest == value || !std::isfinite(nearest) || (std::bit_cast<uint64_t>(nearest) & 1U) != 0) return nearest;
    return std::nextafter(nearest, value > nearest ? HUGE_VAL : -HUGE_VAL);
}

}  // namespace

Number Number::of_scalar(Scalar value) { return of_integer(is_signed(value.type) ? Wide{value.as_int()} : value.bits); }

Number Number::parse(const std::string& literal, Location location) {
    std::string digits;
    for (const char c : literal) {
        if (c != '_') digits += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    const size_t base = digits.starts_with("0x") ? 16 : digits.starts_with("0b") ? 2 : 10;
    if (base == 10 && digits.find_first_of(".e") != std::string::npos) return parse_real(digits, literal, location);
    if (base != 10) digits.erase(0, 2);
    if (digits.empty()) malformed(literal, location);
    Wide value = 0;
    for (const char c : digits) {
        const size_t digit = std::string_view("0123456789abcdef").find(c);
        if (digit >= base) malformed(literal, location);
        value = checked(Op::Add, checked(Op::Mul, value, base, location), digit, location);
    }
    return of_integer(value);
}

std::optional<Scalar> Number::to(Type type) const {
    const long double value = as_real();
    if (type == Type::Bool) return Scalar::of_bool(value != 0);
    if (weft::is_float(type)) {
        const Scalar rounded =
            Scalar::of_float(type, type == Type::F64 ? static_cast<double>(value) : round_to_odd(value));
        return std::isinf(rounded.as_float()) && !std::isinf(value) ? std::nullopt : std::optional(rounded);
    }
    if (!std::isfinite(value) || std::fabs(value) > 0x1p65L) return std::nullopt;
    const Wide whole = is_float ? static_cast<Wide>(value) : integer;
    const Scalar wrapped = Scalar::of_bits(type, static_cast<uint64_t>(whole));
    return of_scalar(wrapped).integer == whole ? std::optional(wrapped) : std::nullopt;
}

std::string Number::to_string() const {
    if (!is_float) return fmt::format("{}", integer);
    const auto narrow = to(Type::F64);
    return narrow ? narrow->to_string() : fmt::format("{:g}", real);
}

Number fold(Op op, std::span<const Number> operands, Location location) {
    const Number& a = operands.front();
    const Number& b = operands.back();
    if (is_comparison(op)) {
        return Number::of_integer(a.is_float ? compare(op, a.real, b.real) : compare(op, a.integer, b.integer));
    }
    if (op == Op::IsNan || op == Op::IsInf) {
        return Number::of_integer(op == Op::IsNan ? std::isnan(a.real) : std::isinf(a.real));
    }
    if (!a.is_float) return Number::of_integer(fold_integers(op, a.integer, b.integer, location));
    const long double result = fold_reals(op, a.real, b.real);
    if (std::isinf(result) && std::isnormal(a.real) && std::isnormal(b.real)) {
        fail(location, "this constant is too large to compute", "write 'inf' for an infinity");
    }
    return Number::of_real(result);
}

}  // namespace weft::check
