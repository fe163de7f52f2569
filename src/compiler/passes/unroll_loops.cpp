#include "compiler/passes/unroll_loops.h"

#include "compiler/ir/rewriter.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Values;

/// The instructions in a loop's body once the loops in it are unrolled. Those of unknown length count once.
int64_t unrolled_size(const ir::Region& region, const std::vector<std::optional<int64_t>>& constants, int64_t budget) {
    int64_t size = 0;
    for (const Instruction& instruction : region.body) {
        int64_t inner = 0;
        for (const ir::Region& held : instruction.regions) inner += unrolled_size(held, constants, budget);
        if (instruction.op == Op::For) {
            const auto& begin = constants[instruction.operands[0]];
            const auto& end = constants[instruction.operands[1]];
            const auto& step = constants[instruction.operands[2]];
            const int64_t trips = begin && end && step && *step > 0 ? (*end - *begin + *step - 1) / *step : 1;
            if (trips > 0 && inner * trips <= budget) inner *= trips;
        }
        size += inner + (info_of(instruction.op).op_class == OpClass::Leaf ? 0 : 1);
    }
    return size;
}

}  // namespace

void unroll_loops(ir::Kernel& kernel, uint32_t budget) {
    std::vector<std::optional<int64_t>> constants(kernel.types.size());
    bool any_loop = false;
    ir::walk(kernel.body, [&](const Instruction& instruction) {
        if (instruction.op == Op::Const) constants[instruction.result()] = static_cast<int64_t>(instruction.immediate);
        any_loop = any_loop || instruction.op == Op::For;
    });
    if (!any_loop) return;

    ir::rewrite(kernel,
                [&](ir::Rewriter& rewriter, const Instruction& loop, const Values& operands) -> std::optional<Values> {
                    if (loop.op != Op::For) return std::nullopt;
                    const auto& begin = constants[loop.operands[0]];
                    const auto& end = constants[loop.operands[1]];
                    const auto& step = constants[loop.operands[2]];
                    if (!begin || !end || !step || *step <= 0) return std::nullopt;
                    const int64_t trips = (*end - *begin + *step - 1) / *step;
                    if (trips * std::max<int64_t>(unrolled_size(loop.regions[0], constants, budget), 1) > budget)
                        return std::nullopt;
                    Values carried(operands.begin() + 3, operands.end());
                    for (int64_t i = *begin; i < *end; i += *step) {
                        carried.insert(carried.begin(), rewriter.builder.i32(i));
                        carried = rewriter.inline_region(loop.regions[0], carried);
                    }
                    return carried;
                });
}

}  // namespace weft::passes
