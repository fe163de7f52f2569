#include "compiler/targets/cpu/plain_atomics.h"

#include "compiler/ir/rewriter.h"

namespace weft::cpu {

void make_atomics_plain(ir::Kernel& kernel) {
    const auto may_be_plain = [](const ir::Instruction& instruction) {
        return instruction.op == Op::AtomicOr || instruction.op == Op::AtomicExchange;
    };
    if (!ir::any_instruction(kernel, may_be_plain)) return;
    std::vector<bool> is_used(kernel.types.size());
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        for (const ir::Value operand : instruction.operands) is_used[operand] = true;
        for (const ir::Region& region : instruction.regions) {
            for (const ir::Value yielded : region.yields) is_used[yielded] = true;
        }
    });
    ir::rewrite(kernel,
                [&](ir::Rewriter& rewriter, const ir::Instruction& atomic,
                    const ir::Values& operands) -> std::optional<ir::Values> {
                    if (!may_be_plain(atomic)) return std::nullopt;
                    ir::Builder& builder = rewriter.builder;
                    if (atomic.op == Op::AtomicOr) {
                        const auto bits = builder.constant_of(operands[2]);
                        if (!bits || bits->bits != 0) return std::nullopt;
                        return ir::Values{builder.load(atomic.buffer(), operands[0], operands[1])};
                    }
                    if (is_used[atomic.result()]) return std::nullopt;
                    builder.store(atomic.buffer(), operands[0], operands[1], operands[2]);
                    return ir::Values{operands[2]};
                });
}

}  // namespace weft::cpu
