#include "compiler/targets/ptx/arithmetic.h"

#include <cmath>
#include <numbers>

#include "compiler/ir/ranges.h"
#include "support/check.h"

namespace weft::ptx {
namespace {

using ir::Wide;

std::string_view opcode(Op op) { return info_of(op).name; }

Operand emit_comparison(Assembler& out, Op op, const Operand& a, const Operand& b) {
    if (a.type == Type::Bool) {
        const Operand differ = out.value(Type::Bool, "xor.pred {}, {}", a, b);
        return op == Op::Ne ? differ : out.value(Type::Bool, "not.pred {}", differ);
    }
    const std::string_view test = op == Op::Ne && is_float(a.type) ? "neu" : opcode(op);
    return out.value(Type::Bool, "setp.{}.{} {}, {}", test, arithmetic_suffix(a.type), a, b);
}

/// a / d is a * m >> s, for m = ceil(2^s / d), while the error in m cannot add up to one. A known range allows a
/// smaller s, and often the full-rate low half of the product.
std::optional<Operand> divide_by_constant(Assembler& out, const Operand& a, Wide divisor) {
    const int width = std::max(bits_of(a.type), 32);
    const Wide most = std::min(ir::interval_of(a.facts, a.type).high, ir::limits_of(a.type).high);
    if (divisor < 2 || divisor > INT64_MAX || most > INT64_MAX) return std::nullopt;
    for (int shift = 1; shift < 2 * width - 1; ++shift) {
        const Wide scale = Wide{1} << shift;
        const Wide multiplier = (scale + divisor - 1) / divisor;
        if (multiplier >> width != 0) break;
        if ((multiplier * divisor - scale) * most >= scale) continue;
        const bool low = shift < width && (multiplier * most) >> width == 0;
        if (!low && shift < width) continue;
        const Operand product =
            out.value(a.type, "mul.{}.u{} {}, {}", low ? "lo" : "hi", width, a, static_cast<uint64_t>(multiplier));
        return shift == width ? product
                              : out.value(a.type, "shr.u{} {}, {}", width, product, low ? shift : shift - width);
    }
    return std::nullopt;
}

/// The operands are not negative, and unsigned division is the shorter routine.
Operand emit_division(Assembler& out, Op op, const Operand& a, const Operand& b) {
    const int width = std::max(bits_of(a.type), 32);
    const auto quotient = b.constant ? divide_by_constant(out, a, ir::wide_of(*b.constant)) : std::nullopt;
    if (!quotient) return out.value(a.type, "{}.u{} {}, {}", opcode(op), width, a, b);
    if (op == Op::Div) return *quotient;
    return out.value(a.type, "sub.s{} {}, {}", width, a, out.value(a.type, "mul.lo.u{} {}, {}", width, *quotient, b));
}

Operand emit_integer(Assembler& out, Op op, bool plain, const Operand& a, const Operand& b) {
    const Type type = a.type;
    const std::string_view suffix = arithmetic_suffix(type);
    const int width = std::max(bits_of(type), 32);
    const auto count = [&] { return width == 64 && !b.constant ? out.value(Type::U32, "cvt.u32.u64 {}", b) : b; };
    switch (op) {
        case Op::Neg: return out.wrapped(out.value(type, "neg.s{} {}", width, a));
        case Op::Not: return out.wrapped(out.value(type, "not.{} {}", bits_suffix(type), a));
        case Op::Abs: return is_signed(type) ? out.wrapped(out.value(type, "abs.s{} {}", width, a)) : a;
        case Op::Add:
        case Op::Sub:
        case Op::Mul: {
            const std::string_view name = op == Op::Mul ? "mul.lo" : opcode(op);
            if (plain) return out.value(type, "{}.{} {}, {}", name, suffix, a, b);
            return out.wrapped(out.value(type, "{}.{} {}, {}", name, suffix, a.low_bits(), b.low_bits()));
        }
        case Op::Div:
        case Op::Rem: return emit_division(out, op, a, b);
        case Op::Shl: return out.wrapped(out.value(type, "shl.b{} {}, {}", width, a, count()));
        case Op::Shr: return out.value(type, "shr.{} {}, {}", suffix, a, count());
        case Op::And:
        case Op::Or:
        case Op::Xor: return out.value(type, "{}.{} {}, {}", opcode(op), bits_suffix(type), a, b);
        case Op::Min:
        case Op::Max: return out.value(type, "{}.{} {}, {}", opcode(op), suffix, a, b);
        case Op::Popcount: {
            if (width == 64) return out.value(type, "cvt.u64.u32 {}", out.value(Type::U32, "popc.b64 {}", a));
            const Type without_sign = integer_type(bits_of(type), false);
            return out.value(type, "popc.b32 {}", is_signed(type) ? out.wrapped({a.text, without_sign}) : a);
        }
        default: WEFT_UNREACHABLE("an integer operation that PTX lacks");
    }
}

/// The hardware's 2^t, times 1 + (x - t ln 2) to make up for the rounding of t. Rounding down keeps that rest above 0
/// where the power overflows. Where x is infinite the rest is a NaN, which `min` replaces.
Operand emit_exp(Assembler& out, const Operand& x, std::string_view flush, bool plain = false) {
    const auto real = [&](double value) { return out.constant(Scalar::of_float(Type::F32, value)); };
    constexpr double kLn2High = std::numbers::ln2_v<float>;
    const Operand t = out.value(Type::F32, "mul.{}.f32 {}, {}", plain ? "rn" : "rm", x, real(std::numbers::log2e));
    Operand power = out.value(Type::F32, "ex2.approx{}.f32 {}", flush, t);
    if (plain) return power;
    const Operand coarse = out.value(Type::F32, "fma.rn.f32 {}, {}, {}", t, real(-kLn2High), x);
    const Operand rest = out.value(Type::F32, "fma.rn.f32 {}, {}, {}", t, real(kLn2High - std::numbers::ln2), coarse);
    return out.value(Type::F32, "fma.rn.f32 {0}, {1}, {0}", power,
                     out.value(Type::F32, "min.f32 {}, {}", rest, real(1)));
}

/// A reciprocal and one correction. `div.rn` branches to its rare cases, which keeps the work around it from
/// overlapping.
Operand emit_corrected_quotient(Assembler& out, const Operand& a, const Operand& b) {
    const auto real = [&](double value) { return out.constant(Scalar::of_float(Type::F32, value)); };
    const auto magnitude = [&](const Operand& x) { return out.value(Type::F32, "abs.f32 {}", x); };
    // Both are scaled to where the reciprocal and the residual are normal numbers.
    const Operand size = out.value(Type::F32, "add.rn.f32 {}, {}", magnitude(a), magnitude(b));
    const Operand is_small = out.value(Type::Bool, "setp.lt.f32 {}, {}", size, real(0x1p64));
    const Operand scale = out.value(Type::F32, "selp.f32 {}, {}, {}", real(0x1p32), real(0x1p-4), is_small);
    const Operand dividend = out.value(Type::F32, "mul.rn.f32 {}, {}", a, scale);
    const Operand divisor = out.value(Type::F32, "mul.rn.f32 {}, {}", b, scale);
    const Operand reciprocal = out.value(Type::F32, "rcp.approx.ftz.f32 {}", divisor);
    const Operand estimate = out.value(Type::F32, "mul.rn.f32 {}, {}", dividend, reciprocal);
    const Operand residual =
        out.value(Type::F32, "fma.rn.f32 {}, {}, {}", out.value(Type::F32, "neg.f32 {}", estimate), divisor, dividend);
    const Operand corrected = out.value(Type::F32, "fma.rn.f32 {}, {}, {}", residual, reciprocal, estimate);
    // At zeros, infinities and NaN the estimate is right.
    const Operand is_ordinary = out.value(Type::Bool, "setp.gt.f32 {}, {}", magnitude(corrected), real(0));
    return out.value(Type::F32, "selp.f32 {}, {}, {}", corrected, estimate, is_ordinary);
}

/// A quotient inside one of our own formulas need only be close.
Operand emit_float_division(Assembler& out, bool is_in_formula, const Operand& a, const Operand& b) {
    if (a.type != Type::F32 || out.kernel.strict_float)
        return out.value(a.type, "div.rn.{} {}, {}", arithmetic_suffix(a.type), a, b);
    return is_in_formula ? out.value(a.type, "div.full.ftz.f32 {}, {}", a, b) : emit_corrected_quotient(out, a, b);
}

Operand emit_float(Assembler& out, Op op, bool plain, std::span<const Operand> operands) {
    const Operand& a = operands.front();
    const Operand& b = operands.back();
    const Type type = a.type;
    const std::string_view suffix = arithmetic_suffix(type);
    const bool strict = out.kernel.strict_float;
    const bool approximate = !strict && type == Type::F32;
    const auto rounded = [&](std::string_view mode) { return out.value(type, "cvt.{0}.{1}.{1} {2}", mode, suffix, a); };
    switch (op) {
        case Op::Neg:
        case Op::Abs: return out.value(type, "{}.{} {}", opcode(op), suffix, a);
        case Op::Add:
        case Op::Sub:
        // Without a rounding mode, the driver would be free to fuse them.
        case Op::Mul: return out.value(type, "{}.rn.{} {}, {}", opcode(op), suffix, a, b);
        case Op::Div: return emit_float_division(out, plain, a, b);
        case Op::Fma: return out.value(type, "fma.rn.{} {}, {}, {}", suffix, a, operands[1], b);
        case Op::Min:
        case Op::Max: return out.value(type, "{}.{} {}, {}", opcode(op), suffix, a, b);
        case Op::Floor: return rounded("rmi");
        case Op::Ceil: return rounded("rpi");
        case Op::Trunc: return rounded("rzi");
        case Op::Round: return rounded("rni");
        case Op::Sqrt: return out.value(type, "sqrt.rn.{} {}", suffix, a);
        case Op::Rsqrt:
            if (approximate) return out.value(type, "rsqrt.approx.ftz.f32 {}", a);
            return out.value(type, "rcp.rn.{} {}", suffix, out.value(type, "sqrt.rn.{} {}", suffix, a));
        case Op::Exp: return emit_exp(out, a, strict ? "" : ".ftz");
        case Op::IsNan: return out.value(Type::Bool, "testp.notanumber.{} {}", suffix, a);
        case Op::IsInf: return out.value(Type::Bool, "testp.infinite.{} {}", suffix, a);
        default: WEFT_UNREACHABLE("a float operation that PTX lacks");
    }
}

}  // namespace

bool is_native_maths(Op op, Type type) {
    return op == Op::Div || op == Op::Sqrt || (op == Op::Exp && type == Type::F32);
}

Operand emit_select(Assembler& out, const Operand& condition, const Operand& a, const Operand& b) {
    if (a.type != Type::Bool)
        return out.value(a.type, "selp.{} {}, {}, {}", arithmetic_suffix(a.type), a, b, condition);
    Operand result = out.copy(b);
    out.line("@{} mov.pred {}, {}", condition, result, a);
    return result;
}

Operand emit_masked_add(Assembler& out, const Operand& total, const Operand& condition, const Operand& term) {
    Operand result = out.copy(total);
    out.line("@{0} add.rn.f32 {1}, {1}, {2}", condition, result, term);
    return result;
}

Operand emit_arithmetic(Assembler& out, Op op, bool plain, std::span<const Operand> operands) {
    if (op == Op::Select) return emit_select(out, operands[0], operands[1], operands[2]);
    if (is_comparison(op)) return emit_comparison(out, op, operands[0], operands[1]);
    if (op == Op::Exp && plain) return emit_exp(out, operands[0], ".ftz", true);
    if (is_float(operands[0].type)) return emit_float(out, op, plain, operands);
    return emit_integer(out, op, plain, operands.front(), operands.back());
}

}  // namespace weft::ptx
