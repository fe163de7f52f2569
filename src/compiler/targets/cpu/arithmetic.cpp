#include "compiler/targets/cpu/arithmetic.h"

#include <bit>
#include <cmath>
#include <utility>

#include <algorithm>
#include "compiler/targets/cpu/avx512_maths.h"
#include "compiler/targets/cpu/conversions.h"
#include "compiler/targets/cpu/division.h"
#include "support/check.h"

namespace weft::cpu {
namespace {

bool has_relaxed_simd(const Machine& machine) { return machine.is_wasm() && machine.has_fma; }

/// Applies an intrinsic that takes only whole vectors of floats to operands of any width.
Term in_wasm_vectors(Function& code, std::string_view name, Terms operands) {
    uint32_t width = 0;
    for (const Term& operand : operands) width = std::max(width, operand.lanes());
    for (Term& operand : operands) operand = code.splat(operand, std::max(width, 1U));
    const uint32_t lanes = operands[0].element() == Element::Float ? 4 : 2;
    uint32_t first = 0;
    const Term result = code.in_pieces(operands[0], lanes, [&](const Term& piece) {
        Terms pieces = {piece};
        for (size_t i = 1; i < operands.size(); ++i) pieces.push_back(code.slice(operands[i], first, lanes));
        first += lanes;
        return code.elementwise(name, pieces);
    });
    return width == 0 ? code.extract(result, i32(0)) : result;
}

Term float_extreme(Context& context, Op op, const Term& a, const Term& b) {
    Function& code = context.code;
    // LLVM would turn the select below into a relaxed instruction, which may give either operand for a NaN.
    if (has_relaxed_simd(context.machine) && std::max(a.lanes(), b.lanes()) > 0)
        return in_wasm_vectors(code, op == Op::Min ? "wasm.pmin" : "wasm.pmax", {b, a});
    if (!context.machine.is_x86() && !context.machine.is_wasm() && !context.kernel.strict_float) {
        return code.elementwise(op == Op::Min ? "minnum" : "maxnum", {a, b});
    }
    const Term extreme = code.select(code.binary(op == Op::Min ? "fcmp olt" : "fcmp ogt", a, b), a, b);
    return context.kernel.strict_float ? code.select(code.binary("fcmp uno", b, b), a, extreme) : extreme;
}

Term fused_multiply_add(Context& context, const Term& a, const Term& b, const Term& c) {
    Function& code = context.code;
    // The engine decides whether this rounds once or twice. A scalar takes the same instruction, so that a stage has
    // one value.
    if (has_relaxed_simd(context.machine)) return in_wasm_vectors(code, "wasm.relaxed.madd", {a, b, c});
    return context.machine.has_fma ? code.elementwise("fma", {a, b, c})
                                   : code.binary("fadd", code.binary("fmul", a, b), c);
}

/// Every width, a scalar too, takes the same instruction, since the estimates of AVX and AVX-512 differ.
Term estimate_rsqrt(Context& context, const Term& x) {
    Function& code = context.code;
    const uint32_t lanes = std::min(std::max(x.lanes(), 4U), context.machine.vector_bytes / 4);
    const Term estimate = code.in_pieces(code.splat(x, std::max(x.lanes(), 1U)), lanes, [&](const Term& piece) {
        if (!context.machine.has_mask_registers)
            return code.intrinsic(piece.form, lanes == 8 ? "x86.avx.rsqrt.ps.256" : "x86.sse.rsqrt.ps", {piece});
        return code.intrinsic(piece.form, "x86.avx512.rsqrt14.ps." + std::to_string(32 * lanes),
                              {piece, zeros(piece.form), integer({lanes < 16 ? Element::I8 : Element::I16}, -1)});
    });
    return x.lanes() == 0 ? code.extract(estimate, i32(0)) : estimate;
}

Term reciprocal_sqrt(Context& context, const Term& x) {
    Function& code = context.code;
    if (context.kernel.strict_float || !context.machine.is_x86() || x.element() != Element::Float) {
        return code.binary("fdiv", real(x.form, 1), code.elementwise("sqrt", {x}));
    }
    // One Newton step, y (1.5 - 0.5 x y y). At 0 and infinity the estimate is exact and the factor is NaN, which the
    // comparison, one `maxps`, replaces by a positive number.
    const Term y = estimate_rsqrt(context, x);
    const Term square = code.binary("fmul", code.binary("fmul", x, y), y);
    const Term factor = fused_multiply_add(context, square, real(x.form, -0.5), real(x.form, 1.5));
    const Term floor = real(x.form, 0.5);
    return code.binary("fmul", y, code.select(code.binary("fcmp ogt", factor, floor), factor, floor));
}

Term float_operation(Context& context, Op op, const Terms& operands) {
    Function& code = context.code;
    const Term& a = operands.front();
    const Term& b = operands.back();
    switch (op) {
        case Op::Neg: return code.instruction(a.form, "fneg " + a.typed());
        case Op::Abs: return code.elementwise("fabs", {a});
        case Op::Add: return code.binary("fadd", a, b);
        case Op::Sub: return code.binary("fsub", a, b);
        case Op::Mul: return code.binary("fmul", a, b);
        case Op::Div: return code.binary("fdiv", a, b);
        case Op::Fma: return fused_multiply_add(context, a, operands[1], b);
        case Op::Min:
        case Op::Max: return float_extreme(context, op, a, b);
        case Op::Eq: return code.binary("fcmp oeq", a, b);
        case Op::Ne: return code.binary("fcmp une", a, b);
        case Op::Lt: return code.binary("fcmp olt", a, b);
        case Op::Le: return code.binary("fcmp ole", a, b);
        case Op::Floor: return code.elementwise("floor", {a});
        case Op::Ceil: return code.elementwise("ceil", {a});
        case Op::Trunc: return code.elementwise("trunc", {a});
        case Op::Round: return code.elementwise("roundeven", {a});
        case Op::Sqrt: return code.elementwise("sqrt", {a});
        case Op::Rsqrt: return reciprocal_sqrt(context, a);
        case Op::Exp: return avx512_exp(code, a);
        case Op::Pow: return avx512_pow(code, a, b);
        case Op::IsNan: return code.binary("fcmp uno", a, a);
        case Op::IsInf: return code.binary("fcmp oeq", code.elementwise("fabs", {a}), real(a.form, INFINITY));
        default: WEFT_UNREACHABLE("a float operation was not expanded");
    }
}

/// x86 rounds to nearest as it converts.
std::optional<Term> round_and_convert(Context& context, const ir::Instruction& cast) {
    const ir::Instruction* round = context.defined_by(cast.operands[0], Op::Round);
    const uint32_t lanes = context.machine.vector_bytes / 4;
    if (round == nullptr || !context.machine.is_x86() || context.type_of(cast.result()) != Type::I32)
        return std::nullopt;
    const Term& x = context.terms[round->operands[0]];
    if (x.element() != Element::Float || x.lanes() < lanes) return std::nullopt;
    return context.code.in_pieces(x, lanes, [&](const Term& piece) {
        const Form form = piece.form.as_integer();
        if (lanes < 16)
            return context.code.intrinsic(form, lanes == 8 ? "x86.avx.cvt.ps2dq.256" : "x86.sse2.cvtps2dq", {piece});
        return context.code.intrinsic(form, "x86.avx512.mask.cvtps2dq.512",
                                      {piece, zeros(form), integer({Element::I16}, -1), i32(kCurrentRounding)});
    });
}

/// The upper half of a product of two `u16`s. LLVM misses it once a factor's widening has left the loop.
std::optional<Term> high_half_of_product(Context& context, const ir::Instruction& shift) {
    const ir::Instruction* product = context.defined_by(shift.operands[0], Op::Mul);
    const uint32_t lanes = std::min(context.width, context.machine.vector_bytes / 2);
    if (product == nullptr || !context.machine.is_x86() || context.type_of(shift.result()) != Type::U32 ||
        context.constant_of(shift.operands[1]) != 16 || !context.is_varying(shift.result()) || lanes < 8)
        return std::nullopt;
    Terms factors;
    for (const ir::Value operand : product->operands) {
        const ir::Instruction* cast = context.defined_by(operand, Op::Cast);
        if (cast == nullptr || context.type_of(cast->operands[0]) != Type::U16) return std::nullopt;
        factors.push_back(context.vector_of(cast->operands[0]));
    }
    Function& code = context.code;
    const char* name = lanes == 8 ? "x86.sse2.pmulhu.w" : lanes == 16 ? "x86.avx2.pmulhu.w" : "x86.avx512.pmulhu.w.512";
    uint32_t first = 0;
    const Term halves = code.in_pieces(factors[0], lanes, [&](const Term& piece) {
        const Term other = code.slice(factors[1], std::exchange(first, first + lanes), lanes);
        return code.intrinsic(piece.form, name, {piece, other});
    });
    return code.resize(halves, Element::I32, false);
}

/// LLVM turns a multiplication by such a factor into two instructions, where one `pmullw` is faster.
bool would_become_shifts(std::optional<int64_t> factor) {
    const auto magnitude = static_cast<uint64_t>(std::abs(factor.value_or(0)));
    return magnitude > 2 && (std::has_single_bit(magnitude - 1) || std::has_single_bit(magnitude + 1));
}

Term integer_operation(Function& code, Op op, bool with_sign, bool never_wraps, const Term& a, const Term& b) {
    switch (op) {
        case Op::Neg: return code.binary("sub", zeros(a.form), a);
        case Op::Not: return code.invert(a);
        case Op::Abs:
            return with_sign ? code.intrinsic(a.form, "abs." + a.form.mangled(), {a, integer({Element::I1}, 0)}) : a;
        case Op::Add: return code.binary(never_wraps ? "add nsw" : "add", a, b);
        case Op::Sub: return code.binary(never_wraps ? "sub nsw" : "sub", a, b);
        case Op::Mul: return code.binary(never_wraps ? "mul nsw" : "mul", a, b);
        case Op::Shl: return code.binary("shl", a, b);
        case Op::Shr: return code.binary(with_sign ? "ashr" : "lshr", a, b);
        case Op::And: return code.binary("and", a, b);
        case Op::Or: return code.binary("or", a, b);
        case Op::Xor: return code.binary("xor", a, b);
        case Op::Min: return code.elementwise(with_sign ? "smin" : "umin", {a, b});
        case Op::Max: return code.elementwise(with_sign ? "smax" : "umax", {a, b});
        case Op::Eq: return code.binary("icmp eq", a, b);
        case Op::Ne: return code.binary("icmp ne", a, b);
        case Op::Lt: return code.binary(with_sign ? "icmp slt" : "icmp ult", a, b);
        case Op::Le: return code.binary(with_sign ? "icmp sle" : "icmp ule", a, b);
        case Op::Popcount: return code.elementwise("ctpop", {a});
        default: WEFT_UNREACHABLE("an integer operation was not expanded");
    }
}

/// Whether a `select` has one condition for all lanes, and no work in its arms that a branch could skip.
bool chooses_for_all_lanes(Context& context, const ir::Instruction& select) {
    return context.is_uniform(select.operands[0]) && std::ranges::all_of(select.operands, [&](ir::Value operand) {
               return context.is_uniform(operand) || context.defined_by(operand, Op::Load) != nullptr;
           });
}

/// On one condition for all lanes LLVM would branch, and sink the uses of many such selects below the last of them,
/// with all their values on the stack.
Term blend_by_bits(Context& context, const Term& condition, const Term& then, const Term& otherwise) {
    Function& code = context.code;
    const Form form = {then.element(), context.width};
    const Form bits = form.of(integer_element(bytes_of(form.element)));
    const Term mask = code.splat(code.resize(condition, bits.element, true), context.width);
    const auto part = [&](const Term& value, const Term& where) {
        return code.binary("and", code.bitcast(code.splat(value, context.width), bits), where);
    };
    return code.bitcast(code.binary("or", part(then, mask), part(otherwise, code.invert(mask))), form);
}

}  // namespace

Term emit_arithmetic(Context& context, const ir::Instruction& instruction) {
    Function& code = context.code;
    const bool varying = context.is_varying(instruction.result());
    Terms operands;
    for (const ir::Value operand : instruction.operands) {
        operands.push_back(varying ? context.expanded(operand) : context.terms[operand]);
    }
    const Type type = context.type_of(instruction.operands.back());
    const Type result_type = context.type_of(instruction.result());
    switch (instruction.op) {
        case Op::Select:
            if (varying && context.machine.is_x86() && type != Type::Bool &&
                chooses_for_all_lanes(context, instruction))
                return blend_by_bits(context, context.terms[instruction.operands[0]], operands[1], operands[2]);
            return code.select(operands[0], operands[1], operands[2]);
        case Op::Bitcast: return code.bitcast(operands[0], operands[0].form.of(element_of(result_type)));
        case Op::Cast: {
            if (!varying && type == Type::I32 && result_type == Type::Index && context.machine.pointer_bytes == 8)
                return context.address_base(instruction.operands[0]);
            if (const std::optional<Term> rounded = round_and_convert(context, instruction)) return *rounded;
            const bool keeps_value = (instruction.flags & ir::flag::kPlain) != 0 && is_integer(result_type);
            return emit_cast(context, operands[0],
                             context.facts[keeps_value ? instruction.result() : instruction.operands[0]], type,
                             result_type);
        }
        case Op::Shr:
            if (const std::optional<Term> high = high_half_of_product(context, instruction)) return *high;
            break;
        default: break;
    }
    if (is_float(type)) return float_operation(context, instruction.op, operands);
    if (instruction.op == Op::Div || instruction.op == Op::Rem) {
        return emit_division(context, instruction, operands[0], operands[1]);
    }
    if (instruction.op == Op::Mul && varying && bytes_of(type) == 2 && context.machine.is_x86()) {
        for (size_t i = 0; i < 2; ++i) {
            if (would_become_shifts(context.constant_of(instruction.operands[i])))
                operands[i] = code.opaque(operands[i]);
        }
    }
    // The promise lets LLVM step a pointer through a loop in place of computing each address.
    const bool promised = type == Type::Index || (type == Type::I32 && (instruction.flags & ir::flag::kPlain) != 0);
    return integer_operation(code, instruction.op, is_signed(type), promised && !varying, operands.front(),
                             operands.back());
}

Term combine(Context& context, Op op, Type type, const Term& a, const Term& b) {
    if (is_float(type)) return float_operation(context, op, {a, b});
    return integer_operation(context.code, op, is_signed(type), false, a, b);
}

}  // namespace weft::cpu
