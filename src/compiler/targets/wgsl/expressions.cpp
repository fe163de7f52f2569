#include "compiler/targets/wgsl/expressions.h"

#include <fmt/core.h>

#include <cmath>

#include "support/check.h"

namespace weft::wgsl {
namespace {

std::string unsigned_of(const Operand& operand) {
    if (!is_signed(operand.type)) return operand.text;
    return operand.constant ? literal(Scalar::of_bits(Type::U32, operand.constant->bits)) : "u32(" + operand.text + ')';
}

std::string cast(Type to, const Operand& from) {
    if (from.type == Type::F16) return fmt::format("unpack2x16float({}).x", from.text);
    if (to == Type::U16) return unsigned_of(from) + " & 0xffffu";
    // A NaN is true, but a shader compiler need not find it unequal to zero.
    if (to == Type::Bool && is_float(from.type)) return fmt::format("(bitcast<u32>({}) << 1u) != 0u", from.text);
    return type_name(to) == type_name(from.type) ? from.text : fmt::format("{}({})", type_name(to), from.text);
}

/// The operands are not negative. Without a sign it is cheaper, and clear of drivers' faults in signed remainders.
std::string divide(char symbol, Type type, const Operand& a, const Operand& b) {
    // WGSL refuses a constant zero, even in code that never runs.
    if (b.constant && b.constant->bits == 0) return literal({type, 0});
    const std::string quotient = fmt::format("{} {} {}", unsigned_of(a), symbol, unsigned_of(b));
    return is_signed(type) ? "i32(" + quotient + ')' : quotient;
}

std::string shift_count(const Operand& count) {
    return count.constant ? literal({Type::U32, count.constant->bits % 32}) : unsigned_of(count);
}

/// "{0}" is the first operand, and so on.
const char* pattern_of(Op op, Type operand) {
    const bool logical = operand == Type::Bool;
    switch (op) {
        case Op::Neg: return is_unsigned(operand) ? "0u - {0}" : "-{0}";
        case Op::Not: return logical ? "!{0}" : "~{0}";
        case Op::Abs: return "abs({0})";
        case Op::Add: return "{0} + {1}";
        case Op::Sub: return "{0} - {1}";
        case Op::Mul: return "{0} * {1}";
        case Op::Div: return "{0} / {1}";
        case Op::Fma: return "fma({0}, {1}, {2})";
        case Op::And: return "{0} & {1}";
        case Op::Or: return "{0} | {1}";
        case Op::Xor: return logical ? "{0} != {1}" : "{0} ^ {1}";
        case Op::Min: return "min({0}, {1})";
        case Op::Max: return "max({0}, {1})";
        case Op::Eq: return "{0} == {1}";
        case Op::Ne: return is_float(operand) ? "!({0} == {1})" : "{0} != {1}";  // WGSL's own is false for a NaN.
        case Op::Lt: return "{0} < {1}";
        case Op::Le: return "{0} <= {1}";
        case Op::Select: return "select({2}, {1}, {0})";
        case Op::Floor: return "floor({0})";
        case Op::Ceil: return "ceil({0})";
        case Op::Trunc: return "trunc({0})";
        case Op::Round: return "round({0})";
        case Op::Sqrt: return "sqrt({0})";
        case Op::Rsqrt: return "inverseSqrt({0})";
        case Op::Exp: return "exp({0})";
        case Op::DotProduct: return "{2} + dot4I8Packed(u32({0}), u32({1}))";
        case Op::Popcount: return "countOneBits({0})";
        case Op::SubgroupSum: return "subgroupAdd({0})";
        case Op::SubgroupMin: return "subgroupMin({0})";
        case Op::SubgroupMax: return "subgroupMax({0})";
        case Op::SubgroupPrefixSum: return "subgroupExclusiveAdd({0})";
        case Op::SubgroupShuffle:
            return logical ? "subgroupShuffle(u32({0}), u32({1} & (subgroup_size - 1i))) != 0u"
                           : "subgroupShuffle({0}, u32({1} & (subgroup_size - 1i)))";
        default: WEFT_UNREACHABLE("an operation that WGSL lacks");
    }
}

}  // namespace

const char* const kFloatOfBits = "fn float_of(bits: u32) -> f32 { return bitcast<f32>(bits); }\n";

std::string_view type_name(Type type) {
    switch (type) {
        case Type::Bool:
        case Type::I32:
        case Type::U32:
        case Type::F32: return name_of(type);
        case Type::Index: return "i32";
        case Type::U16:
        case Type::F16: return "u32";  // The bits, on their way into a conversion.
        default: WEFT_UNREACHABLE("a type that WGSL lacks");
    }
}

std::string literal(Scalar value) {
    if (value.type == Type::Bool) return value.to_string();
    if (value.type == Type::F32) {
        // Infinities and NaNs are errors in constant expressions, and a decimal near either end might round to one.
        const double size = std::fabs(value.as_float());
        if (value.bits != 0 && !(size > 1e-37 && size < 1e38)) return fmt::format("float_of({:#x}u)", value.bits);
        const std::string digits = fmt::format("{:.9g}f", value.as_float());
        return value.as_float() < 0 ? '(' + digits + ')' : digits;
    }
    if (!is_signed(value.type)) return fmt::format("{}u", value.bits);
    const auto number = static_cast<int32_t>(value.bits);
    if (number == INT32_MIN) return "i32(-2147483648)";
    return number < 0 ? fmt::format("({}i)", number) : fmt::format("{}i", number);
}

std::string expression(Op op, Type type, const std::vector<Operand>& operands) {
    const Operand& a = operands[0];
    const Operand& b = operands[operands.size() > 1 ? 1 : 0];
    switch (op) {
        case Op::Cast: return cast(type, a);
        case Op::Bitcast:
            return type_name(type) == type_name(a.type) ? a.text
                                                        : fmt::format("bitcast<{}>({})", type_name(type), a.text);
        case Op::Shl: return a.text + " << " + shift_count(b);
        case Op::Shr: return a.text + " >> " + shift_count(b);
        case Op::Rem: return divide('%', type, a, b);
        default: break;
    }
    if (op == Op::Div && is_integer(type)) return divide('/', type, a, b);
    return fmt::format(fmt::runtime(pattern_of(op, a.type)), a.text, b.text, operands.back().text);
}

}  // namespace weft::wgsl
