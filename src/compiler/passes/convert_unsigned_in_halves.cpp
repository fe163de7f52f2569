#include "compiler/passes/convert_unsigned_in_halves.h"

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::passes {

void convert_unsigned_in_halves(ir::Kernel& kernel) {
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& cast, const ir::Values& operands) {
        if (cast.op != Op::Cast || rewriter.source.type_of(cast.result()) != Type::F32 ||
            rewriter.source.type_of(cast.operands[0]) != Type::U32 || facts[cast.operands[0]].high <= INT32_MAX) {
            return std::optional<ir::Values>();
        }
        const ir::Term value{&rewriter.builder, operands[0]};
        return std::optional(ir::Values{(value >> 16).cast(Type::F32) * 65536 + (value & 0xFFFF).cast(Type::F32)});
    });
}

}  // namespace weft::passes
