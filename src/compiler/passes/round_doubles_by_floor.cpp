#include "compiler/passes/round_doubles_by_floor.h"

#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::passes {

void round_doubles_by_floor(ir::Kernel& kernel) {
    const auto applies = [](const ir::Kernel& owner, const ir::Instruction& instruction) {
        return instruction.op == Op::Round && owner.type_of(instruction.result()) == Type::F64;
    };
    if (!ir::any_instruction(kernel, [&](const ir::Instruction& found) { return applies(kernel, found); })) return;
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& instruction, const ir::Values& operands) {
        if (!applies(rewriter.source, instruction)) return std::optional<ir::Values>();
        const ir::Term x{&rewriter.builder, operands[0]};
        const ir::Term below = x.op(Op::Floor);
        const ir::Term fraction = x - below;
        const ir::Term half = below * x.real(0.5);
        const ir::Term goes_up =
            fraction.above(x.real(0.5)) | (fraction.equals(x.real(0.5)) & half.differs(half.op(Op::Floor)));
        return std::optional(ir::Values{goes_up.select(x.op(Op::Ceil), below)});
    });
}

}  // namespace weft::passes
