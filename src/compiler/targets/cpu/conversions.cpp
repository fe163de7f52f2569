#include "compiler/targets/cpu/conversions.h"

#include "compiler/ir/rewriter.h"
#include "compiler/passes/half_bits.h"
#include "compiler/targets/cpu/long_integers.h"

namespace weft::cpu {
namespace {

bool fits(const ir::Facts& facts, Type type) {
    return facts.low >= Scalar::lowest(type).as_int() && facts.high <= Scalar::highest(type).as_int();
}

/// LLVM joins a conversion and a multiplication into Helium's fixed-point one, and may then encode a register's number
/// in place of the scale. This keeps the two apart.
Term fenced(Function& code, const Term& value) {
    if (!code.module().is_thumb() || value.lanes() == 0 || value.element() != Element::Float) return value;
    return code.elementwise("arithmetic.fence", {value});
}

Term integer_to_float(Function& code, const Term& value, const ir::Facts& facts, Type from, Element to) {
    const bool is_thumb = code.module().is_thumb();
    const bool with_sign = is_signed(from) || fits(facts, Type::I32);
    const Term narrow = fits(facts, Type::I32) ? code.resize(value, Element::I32, is_signed(from)) : value;
    if (is_thumb && narrow.element() == Element::I64) return long_to_float(code, narrow, with_sign, to);
    if (is_thumb && (to == Element::Double || value.lanes() == 2)) return word_to_float(code, narrow, with_sign, to);
    return code.convert(with_sign ? "sitofp" : "uitofp", narrow, to);
}

Term integer_to_integer(Function& code, const Term& value, const ir::Facts& facts, Type from, Type to) {
    if (value.lanes() != 0 && bytes_of(to) < bytes_of(from) && bytes_of(to) <= 2) {
        // A saturating pack then does it alone, with no mask first.
        const int bits = weft::bits_of(to);
        if (fits(facts, integer_type(bits, false))) return code.convert("trunc nuw", value, element_of(to));
        if (fits(facts, integer_type(bits, true))) return code.convert("trunc nsw", value, element_of(to));
    }
    return code.resize(value, element_of(to), is_signed(from));
}

}  // namespace

void expand_half_casts(ir::Kernel& kernel, const Machine& machine) {
    const auto is_native = [&](Type half) { return half == Type::F16 && machine.converts_f16; };
    ir::rewrite(kernel,
                [&](ir::Rewriter& rewriter, const ir::Instruction& instruction,
                    const ir::Values& operands) -> std::optional<ir::Values> {
                    if (instruction.op != Op::Cast) return std::nullopt;
                    ir::Term value = {&rewriter.builder, operands[0]};
                    const Type from = value.type();
                    const Type to = rewriter.source.type_of(instruction.result());
                    if (is_half(from)) {
                        value = is_native(from) ? value.cast(Type::F32)
                                                : passes::decode_half(from, value.bitcast(Type::U16).cast(Type::U32));
                    }
                    if (!is_half(to)) return ir::Values{value.cast(to, instruction.flags)};
                    const bool fits_f32 = value.type() == Type::F32 || bytes_of(value.type()) < 4;
                    value = fits_f32 ? value.cast(Type::F32) : passes::to_f32_before_half(to, value);
                    return ir::Values{
                        is_native(to) ? value.cast(to)
                                      : passes::encode_half(to, value).cast(Type::U16, ir::flag::kPlain).bitcast(to)};
                });
}

Term emit_cast(Context& context, const Term& value, const ir::Facts& facts, Type from, Type to) {
    Function& code = context.code;
    if (from == to) return value;
    if (from == Type::F16)
        return code.convert("fpext", code.bitcast(value, value.form.of(Element::Half)), Element::Float);
    if (to == Type::F16)
        return code.bitcast(code.convert("fptrunc", value, Element::Half), value.form.of(Element::I16));
    if (to == Type::Bool) return code.binary(is_float(from) ? "fcmp une" : "icmp ne", value, zeros(value.form));
    if (!is_float(from)) {
        return is_float(to) ? fenced(code, integer_to_float(code, value, facts, from, element_of(to)))
                            : integer_to_integer(code, value, facts, from, to);
    }
    if (is_float(to)) return code.convert(to == Type::F64 ? "fpext" : "fptrunc", value, element_of(to));
    if (context.machine.is_thumb() && bytes_of(to) == 8) return float_to_long(code, value, is_signed(to));
    if (context.machine.is_thumb() && (from == Type::F64 || value.lanes() == 2))
        return float_to_word(code, value, is_signed(to), element_of(to));
    const char* opcode = is_signed(to) ? "fptosi" : "fptoui";
    if (context.machine.is_x86()) return code.convert(opcode, value, element_of(to));
    const Form form = value.form.of(element_of(to));
    return code.intrinsic(form, std::string(opcode) + ".sat." + form.mangled() + '.' + value.form.mangled(),
                          {fenced(code, value)});
}

}  // namespace weft::cpu
