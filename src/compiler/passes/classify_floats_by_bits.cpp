#include "compiler/passes/classify_floats_by_bits.h"

#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"

namespace weft::passes {

void classify_floats_by_bits(ir::Kernel& kernel) {
    ir::rewrite(kernel, [](ir::Rewriter& rewriter, const ir::Instruction& instruction, const ir::Values& operands) {
        if (instruction.op != Op::IsNan && instruction.op != Op::IsInf) return std::optional<ir::Values>();
        const ir::Term value{&rewriter.builder, operands[0]};
        const int width = bits_of(value.type());
        const ir::Term magnitude =
            value.bitcast(integer_type(width, false)) & Scalar::highest(integer_type(width, true)).bits;
        const int64_t infinity = Scalar::highest(value.type()).as_int();
        return std::optional(
            ir::Values{instruction.op == Op::IsNan ? magnitude.above(infinity) : magnitude.equals(infinity)});
    });
}

}  // namespace weft::passes
