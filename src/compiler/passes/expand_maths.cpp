#include "compiler/passes/expand_maths.h"

#include "compiler/ir/rewriter.h"
#include "compiler/passes/maths/formulas.h"

namespace weft::passes {
namespace {

std::optional<ir::Term> formula(Op op, ir::Term a, ir::Term b) {
    switch (op) {
        case Op::Exp: return maths::exp(a);
        case Op::Log: return maths::log(a);
        case Op::Sin: return maths::sin(a);
        case Op::Cos: return maths::cos(a);
        case Op::Tanh: return maths::tanh(a);
        case Op::Atan2: return maths::atan2(a, b);
        case Op::Rem: return maths::floored_remainder(a, b);
        case Op::Div: return maths::exact_quotient(a, b);
        case Op::Sqrt: return maths::exact_sqrt(a);
        default: return std::nullopt;
    }
}

using Formula = FunctionRef<std::optional<ir::Term>(Op, ir::Term, ir::Term)>;

/// Replaces each scalar operation for which there is a formula of its first and last operands.
void expand(ir::Kernel& kernel, Formula formula_for) {
    std::vector<bool> in_formula;
    ir::rewrite(kernel,
                [&](ir::Rewriter& rewriter, const ir::Instruction& instruction,
                    const ir::Values& operands) -> std::optional<ir::Values> {
                    if (!is_scalar(instruction.op)) return std::nullopt;
                    const ir::Term a = {&rewriter.builder, operands.front()};
                    in_formula.resize(kernel.types.size(), false);
                    const std::optional<ir::Term> result = formula_for(instruction.op, a, a.with(operands.back()));
                    in_formula.resize(kernel.types.size(), true);
                    return result ? std::optional(ir::Values{result->value}) : std::nullopt;
                });

    // The formulas split constants and recover rounding errors, which algebra would undo.
    ir::walk(kernel.body, [&](ir::Instruction& instruction) {
        const Op op = instruction.op;
        if (op != Op::Add && op != Op::Sub && op != Op::Fma) return;
        const ir::Value result = instruction.result();
        if (result < in_formula.size() && in_formula[result] && is_float(kernel.type_of(result)))
            instruction.flags |= kPinned;
    });
}

}  // namespace

void expand_derived_maths(ir::Kernel& kernel) {
    if (!ir::any_instruction(kernel, [](const ir::Instruction& instruction) { return is_derived(instruction.op); }))
        return;
    expand(kernel, [](Op op, ir::Term a, ir::Term b) {
        return is_derived(op) ? std::optional(maths::derived(op, a, b)) : std::nullopt;
    });
}

void expand_maths(ir::Kernel& kernel, FunctionRef<bool(Op, Type)> is_native) {
    const auto may_expand = [&](const ir::Instruction& instruction) {
        const Op op = instruction.op;
        if (op != Op::Rem && op != Op::Div && op != Op::Sqrt && (op < Op::Exp || op > Op::Atan2)) return false;
        const Type type = kernel.type_of(instruction.result());
        return is_float(type) && (op == Op::Pow || !is_native(op, type));
    };
    if (!ir::any_instruction(kernel, may_expand)) return;
    expand(kernel, [&](Op op, ir::Term a, ir::Term b) {
        if (op == Op::Pow) return std::optional(maths::pow(a, b, is_native(op, a.type())));
        return is_float(a.type()) && !is_native(op, a.type()) ? formula(op, a, b) : std::nullopt;
    });
}

}  // namespace weft::passes
