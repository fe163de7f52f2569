#include "compiler/passes/unroll_loops.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Values;

struct Turns {
    int64_t begin = 0;
    int64_t step = 0;
    int64_t count = 0;
};

class Budget {
  public:
    Budget(const ir::Kernel& kernel, int64_t instructions) : constants_(kernel.types.size()), most_(instructions) {
        ir::walk(kernel.body, [&](const Instruction& instruction) {
            if (instruction.op == Op::Const)
                constants_[instruction.result()] = static_cast<int64_t>(instruction.immediate);
        });
    }

    /// Nothing for an instruction that stays as it is.
    std::optional<Turns> turns_to_unroll(const Instruction& loop) const {
        const std::optional<Turns> turns = turns_of(loop);
        return turns && (turns->count <= 1 || turns->count * unrolled_size(loop.regions[0]) <= most_) ? turns
                                                                                                      : std::nullopt;
    }

  private:
    std::optional<Turns> turns_of(const Instruction& loop) const {
        if (loop.op != Op::For) return std::nullopt;
        const auto& begin = constants_[loop.operands[0]];
        const auto& end = constants_[loop.operands[1]];
        const auto& step = constants_[loop.operands[2]];
        if (!begin || !end || !step || *step <= 0) return std::nullopt;
        return Turns{*begin, *step, std::max<int64_t>(*end - *begin + *step - 1, 0) / *step};
    }

    int64_t unrolled_size(const ir::Region& region) const {
        int64_t size = 0;
        for (const Instruction& instruction : region.body) {
            int64_t inner = 0;
            for (const ir::Region& held : instruction.regions) inner += unrolled_size(held);
            const std::optional<Turns> turns = turns_of(instruction);
            if (turns && inner * turns->count <= most_) inner *= turns->count;
            size += inner + (info_of(instruction.op).op_class == OpClass::Leaf ? 0 : 1);
        }
        return std::max<int64_t>(size, 1);
    }

    std::vector<std::optional<int64_t>> constants_;
    int64_t most_;
};

}  // namespace

void unroll_loops(ir::Kernel& kernel, uint32_t budget) {
    const Budget limit(kernel, budget);
    if (!ir::any_instruction(kernel, [&](const Instruction& loop) { return limit.turns_to_unroll(loop).has_value(); }))
        return;
    const auto unroll = [&](ir::Rewriter& rewriter, const Instruction& loop,
                            const Values& operands) -> std::optional<Values> {
        const std::optional<Turns> turns = limit.turns_to_unroll(loop);
        if (!turns) return std::nullopt;
        Values carried(operands.begin() + 3, operands.end());
        for (int64_t turn = 0; turn < turns->count; ++turn) {
            carried.insert(carried.begin(), rewriter.builder.i32(turns->begin + turn * turns->step));
            carried = rewriter.inline_region(loop.regions[0], carried);
        }
        return carried;
    };
    ir::rewrite(kernel, unroll);
}

}  // namespace weft::passes
