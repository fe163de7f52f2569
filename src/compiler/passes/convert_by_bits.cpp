#include "compiler/passes/convert_by_bits.h"

#include <bit>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"
#include "compiler/passes/expand_maths.h"

namespace weft::passes {

void convert_by_bits(ir::Kernel& kernel) {
    constexpr float kBias = 0x1.8p23F;  // Its last bit is worth 1.
    constexpr auto kBits = std::bit_cast<int32_t>(kBias);
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const ir::Instruction& cast, const ir::Values& operands) {
        if (cast.op != Op::Cast || rewriter.source.type_of(cast.result()) != Type::F32 ||
            !is_integer(rewriter.source.type_of(cast.operands[0])))
            return std::optional<ir::Values>();
        const ir::Facts& range = facts[cast.operands[0]];
        if (range.low < INT16_MIN || range.high > UINT16_MAX) return std::optional<ir::Values>();
        const ir::Term value = ir::Term{&rewriter.builder, operands[0]}.cast(Type::I32);
        const ir::Term biased = (range.low < 0 ? value + kBits : value | kBits).bitcast(Type::F32);
        return std::optional(ir::Values{biased.op(Op::Sub, biased.real(kBias), kInFormula)});
    });
}

}  // namespace weft::passes
