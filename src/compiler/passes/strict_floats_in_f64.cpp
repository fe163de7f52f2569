#include "compiler/passes/strict_floats_in_f64.h"

#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::passes {
namespace {

using ir::Term;
using ir::Values;

constexpr uint32_t kSign = 0x80000000;
constexpr uint32_t kExponent = 0x7F800000;

Term widened(Term value) {
    const Term bits = value.bitcast(Type::U32);
    const Term units = (bits & ~kSign).cast(Type::F64);
    const Term subnormal = units * (bits & kSign).differs(0).select(units.real(-0x1p-149), units.real(0x1p-149));
    return (bits & kExponent).equals(0).select(subnormal, value.cast(Type::F64));
}

Term rounded(Term value) {
    const Term magnitude = value.op(Op::Abs);
    const Term units = (magnitude * value.real(0x1p149)).op(Op::Round).cast(Type::U32, ir::flag::kPlain);
    const Term sign = (value.bitcast(Type::U64) >> 32).cast(Type::U32) & kSign;
    return magnitude.below(value.real(0x1p-126))
        .select(units | sign, value.cast(Type::F32).bitcast(Type::U32))
        .bitcast(Type::F32);
}

std::optional<Term> in_f64(Op op, Type type, Term a, Term b) {
    const auto bits = [](Term value) { return value.bitcast(Type::U32); };
    switch (op) {
        case Op::Neg: {
            // NVIDIA's driver takes a flip of the sign bit for a negation, and flushes it.
            const Term is_tiny = (bits(a) & kExponent).equals(0);
            return is_tiny.select(bits(rounded(widened(a).op(op))), bits(a) ^ kSign).bitcast(type);
        }
        case Op::Abs: return (bits(a) & ~kSign).bitcast(type);
        case Op::Add:
        case Op::Sub:
        case Op::Mul:
        case Op::Rem:
        case Op::Div: return rounded(widened(a).op(op, widened(b)));
        case Op::Sqrt:
        case Op::Floor:
        case Op::Ceil: return rounded(widened(a).op(op));
        case Op::Min:
        case Op::Max: {
            const Term b_wins = op == Op::Min ? widened(b).below(widened(a)) : widened(a).below(widened(b));
            return (a.op(Op::IsNan) | b_wins).select(bits(b), bits(a)).bitcast(type);
        }
        case Op::Cast:
            if (type == Type::F64) return widened(a);
            return type == Type::Bool ? std::optional((bits(a) & ~kSign).differs(0)) : std::nullopt;
        default: return is_comparison(op) ? std::optional(widened(a).op(op, widened(b))) : std::nullopt;
    }
}

}  // namespace

void strict_floats_in_f64(ir::Kernel& kernel) {
    ir::rewrite(kernel, [](ir::Rewriter& rewriter, const ir::Instruction& instruction, const Values& operands) {
        ir::Builder& builder = rewriter.builder;
        if (!is_scalar(instruction.op) || builder.type_of(operands[0]) != Type::F32) return std::optional<Values>();
        const auto result = in_f64(instruction.op, rewriter.source.type_of(instruction.result()),
                                   {&builder, operands.front()}, {&builder, operands.back()});
        return result ? std::optional(Values{*result}) : std::nullopt;
    });
}

}  // namespace weft::passes
