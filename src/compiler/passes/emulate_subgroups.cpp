#include "compiler/passes/emulate_subgroups.h"

#include "compiler/ir/rewriter.h"

namespace weft::passes {

void emulate_subgroups(ir::Kernel& kernel) {
    using ir::Values;
    ir::rewrite(kernel,
                [](ir::Rewriter& rewriter, const ir::Instruction& instruction,
                   const Values& operands) -> std::optional<Values> {
                    ir::Builder& builder = rewriter.builder;
                    switch (instruction.op) {
                        case Op::SubgroupLane: return Values{builder.i32(0)};
                        case Op::SubgroupSize: return Values{builder.i32(1)};
                        case Op::SubgroupSum:
                        case Op::SubgroupMin:
                        case Op::SubgroupMax:
                        case Op::SubgroupShuffle: return Values{operands[0]};
                        case Op::SubgroupPrefixSum: return Values{builder.integer(builder.type_of(operands[0]), 0)};
                        case Op::SubgroupBallot: return Values{builder.cast(Type::U64, operands[0])};
                        default: return std::nullopt;
                    }
                });
}

}  // namespace weft::passes
