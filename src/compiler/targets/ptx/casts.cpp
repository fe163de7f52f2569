#include "compiler/targets/ptx/casts.h"

#include "compiler/ir/ranges.h"
#include "compiler/targets/ptx/arithmetic.h"

namespace weft::ptx {
namespace {

Operand between_integers(Assembler& out, Type type, bool plain, const Operand& from) {
    const bool from_wide = bits_of(from.type) == 64;
    if (bits_of(type) == 64) {
        if (from_wide) return {from.text, type};
        return out.value(type, "cvt.{0}64.{0}32 {1}", is_signed(from.type) ? 's' : 'u', from);
    }
    Operand word = from_wide ? out.value(type, "cvt.u32.u64 {}", from) : Operand{from.text, type};
    if (plain || ir::limits_of(type).contains(ir::limits_of(from.type))) return word;
    return out.wrapped(!from_wide && bits_of(type) <= bits_of(from.type) ? Operand{from.low_bits(), type} : word);
}

Operand float_to_integer(Assembler& out, Type type, bool plain, const Operand& from) {
    if (type == Type::U8) return out.value(type, "cvt.rzi.u8.f32 {}", from);
    Operand result = out.value(type, "cvt.rzi.{}.{} {}", arithmetic_suffix(type), arithmetic_suffix(from.type), from);
    // `cvt` turns a NaN into 0 only where neither type has 64 bits.
    if (plain || (bits_of(type) == 32 && from.type == Type::F32)) return result;
    return emit_select(out, emit_arithmetic(out, Op::IsNan, false, {&from, 1}), out.constant({type, 0}), result);
}

/// An `f32` whose last bit is set if anything was lost, so that rounding it again is as good as rounding once.
Operand rounded_to_odd(Assembler& out, const Operand& from) {
    const auto convert = [&](std::string_view mode) {
        return out.value(Type::F32, "cvt.{}.f32.{} {}", mode, arithmetic_suffix(from.type), from);
    };
    const Operand below = convert("rm");
    const Operand inexact = out.value(Type::Bool, "setp.ne.f32 {}, {}", below, convert("rp"));
    Operand result = convert("rz");
    out.line("@{0} or.b32 {1}, {1}, 1", inexact, result);
    return result;
}

Operand to_bf16(Assembler& out, const Operand& from) {
    const Operand x = from.type == Type::F32 ? from : rounded_to_odd(out, from);
    if (out.has(bundle::feature::kSm80)) return out.value(Type::BF16, "cvt.rn.bf16.f32 {}", x);
    const Operand odd = out.value(Type::U32, "bfe.u32 {}, 16, 1", x);
    const Operand bias = out.value(Type::U32, "add.u32 {}, 0x7FFF", odd);
    const Operand bits = out.value(Type::U32, "shr.u32 {}, 16", out.value(Type::U32, "add.u32 {}, {}", x, bias));
    out.line("@{} mov.u32 {}, 0x7FFF", emit_arithmetic(out, Op::IsNan, false, {&x, 1}), bits);
    return out.value(Type::BF16, "cvt.u16.u32 {}", bits);
}

Operand upper_half(Assembler& out, const Operand& from) {
    Operand upper = out.fresh(Type::BF16);
    out.line("mov.b32 {{_, {}}}, {}", upper, from);
    return upper;
}

Operand half_to_f32(Assembler& out, const Operand& from) {
    if (from.type == Type::F16) return out.value(Type::F32, "cvt.f32.f16 {}", from);
    return out.value(Type::F32, "mov.b32 {{0, {}}}", from);
}

}  // namespace

Operand emit_cast(Assembler& out, Type type, bool plain, const Operand& from) {
    if (from.type == type) return from;
    if (is_half(from.type)) return emit_cast(out, type, plain, half_to_f32(out, from));
    if (from.type == Type::Bool) {
        const Operand one = out.constant(Scalar::of_int(type, 1));
        return emit_select(out, from, one, out.constant({type, 0}));
    }
    if (type == Type::Bool) return emit_arithmetic(out, Op::Ne, false, std::array{from, out.constant({from.type, 0})});
    if (is_integer(type)) return (is_float(from.type) ? float_to_integer : between_integers)(out, type, plain, from);
    if (type == Type::BF16 && plain && from.type == Type::F32) return upper_half(out, from);
    if (type == Type::BF16) return to_bf16(out, from);
    const bool exact = type == Type::F64 && from.type == Type::F32;
    return out.value(type, "cvt{}.{}.{} {}", exact ? "" : ".rn", name_of(type), arithmetic_suffix(from.type), from);
}

Operand emit_bitcast(Assembler& out, Type type, const Operand& from) {
    if (type == Type::Bool || from.type == Type::Bool) return emit_cast(out, type, false, from);
    if (is_half(type) && is_integer(from.type)) return out.value(type, "cvt.u16.u32 {}", from.low_bits());
    if (is_half(from.type) && is_integer(type))
        return out.value(type, "cvt.{}.{} {}", arithmetic_suffix(type), memory_suffix(type), from);
    return out.wrapped({from.low_bits(), type});
}

}  // namespace weft::ptx
