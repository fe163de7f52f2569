#include "compiler/targets/ptx/overlap_loads.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/ir/rewriter.h"

namespace weft::ptx {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Value;
using ir::Values;
using ir::flag::kPlain;

constexpr int64_t kMostTurns = 8;
constexpr int64_t kMostInstructions = 256;  ///< In the unrolled body.
constexpr int64_t kMostLoadedValues = 16;   ///< Each holds a register while it waits.
constexpr int64_t kLongestGuardedBranch = 16;

bool is_input_load(const ir::Kernel& kernel, const Instruction& instruction) {
    if (instruction.op != Op::Load) return false;
    const ir::Buffer& buffer = kernel.buffers[instruction.buffer()];
    return buffer.space == ir::Space::Global && !buffer.written;
}

bool is_leaf(const Instruction& instruction) { return info_of(instruction.op).op_class == OpClass::Leaf; }

struct Census {
    int64_t instructions = 0;
    int64_t loaded_values = 0;
    bool simple = true;  ///< Only arithmetic, accesses and branches.

    Census(const ir::Kernel& kernel, const Region& region) {
        ir::walk(region, [&](const Instruction& instruction) {
            if (is_leaf(instruction)) return;
            ++instructions;
            if (is_input_load(kernel, instruction)) loaded_values += std::ssize(instruction.results);
            simple = simple && (is_scalar(instruction.op) || is_access(instruction.op) || instruction.op == Op::If);
        });
    }
};

int64_t turns_together(const ir::Kernel& kernel, const Instruction& loop) {
    const Census census(kernel, loop.regions[0]);
    int64_t turns = census.simple && census.loaded_values > 0 ? kMostTurns : 0;
    while (turns * census.instructions > kMostInstructions || turns * census.loaded_values > kMostLoadedValues)
        turns /= 2;
    return turns;
}

class Unroller {
  public:
    std::optional<Values> visit(ir::Rewriter& rewriter, const Instruction& instruction, Values operands) {
        ir::Builder& builder = rewriter.builder;
        if (instruction.op == Op::For && !unrolling_) return unroll(rewriter, instruction, operands);
        if (instruction.op == Op::If && unrolling_ && suits_guards(rewriter.source, instruction)) {
            const std::optional<Value> outer = guard_;
            guard_ = outer ? builder.op(Op::And, {*outer, operands[0]}) : operands[0];
            rewriter.inline_region(instruction.regions[0], {});
            guard_ = outer;
            return Values{};
        }
        if (!guard_ || !is_access(instruction.op) || instruction.op == Op::Prefetch) return std::nullopt;
        operands[1] = builder.op(Op::And, {*guard_, operands[1]});
        return rewriter.copy(instruction, operands);
    }

  private:
    static bool suits_guards(const ir::Kernel& kernel, const Instruction& branch) {
        const Census census(kernel, branch.regions[0]);
        return branch.results.empty() && branch.regions[1].body.empty() && census.loaded_values > 0 &&
               census.instructions <= kLongestGuardedBranch;
    }

    std::optional<Values> unroll(ir::Rewriter& rewriter, const Instruction& loop, const Values& operands) {
        ir::Builder& builder = rewriter.builder;
        const std::optional<Scalar> step = builder.constant_of(operands[2]);
        const int64_t turns = turns_together(rewriter.source, loop);
        if (turns < 2 || !step || step->as_int() > INT32_MAX / kMostTurns) return std::nullopt;

        const auto plus_steps = [&](Value value, int64_t count) {
            return builder.op(Op::Add, {value, builder.i32(count * step->as_int())}, kPlain);
        };
        const auto turn = [&](Value i, Values carried) {
            carried.insert(carried.begin(), i);
            return rewriter.inline_region(loop.regions[0], carried);
        };
        // The whole rounds also carry where the last few turns start.
        const Value end = builder.op(Op::Max, {operands[1], builder.i32(INT32_MIN + turns * step->as_int())});
        Values carried(operands.begin() + 3, operands.end());
        carried.push_back(operands[0]);
        unrolling_ = true;
        carried = builder.for_loop(operands[0], plus_steps(end, 1 - turns), builder.i32(turns * step->as_int()),
                                   carried, [&](Value i, Values values) {
                                       values.pop_back();
                                       for (int64_t k = 0; k < turns; ++k) values = turn(plus_steps(i, k), values);
                                       values.push_back(plus_steps(i, turns));
                                       return values;
                                   });
        unrolling_ = false;
        const Value rest = carried.back();
        carried.pop_back();
        const std::optional<Scalar> first = builder.constant_of(operands[0]);
        const std::optional<Scalar> last = builder.constant_of(operands[1]);
        if (first && last && (last->as_int() - first->as_int()) % (turns * step->as_int()) == 0) return carried;
        return builder.for_loop(rest, operands[1], operands[2], carried, turn);
    }

    bool unrolling_ = false;
    std::optional<Value> guard_;  ///< Of the branches being dissolved.
};

/// The driver orders straight-line code well by itself, but moves no load above a branch or a guarded atomic.
void raise_loads(const ir::Kernel& kernel, Region& body) {
    const auto is_obstacle = [](const Instruction& instruction) {
        return instruction.op == Op::If || is_atomic(instruction.op);
    };
    const Census census(kernel, body);
    if (!census.simple || census.loaded_values > kMostLoadedValues ||
        std::none_of(body.body.begin(), body.body.end(), is_obstacle))
        return;

    std::unordered_set<Value> late;
    const auto any_in = [](const Values& values, const std::unordered_set<Value>& set) {
        return std::any_of(values.begin(), values.end(), [&](Value value) { return set.contains(value); });
    };
    for (const Instruction& instruction : body.body) {
        const bool movable = is_leaf(instruction) || is_scalar(instruction.op) || is_input_load(kernel, instruction);
        if (!movable || any_in(instruction.operands, late))
            late.insert(instruction.results.begin(), instruction.results.end());
    }
    std::unordered_set<Value> early;
    for (const Instruction& instruction : std::views::reverse(body.body)) {
        if (!any_in(instruction.results, early) &&
            (!is_input_load(kernel, instruction) || any_in(instruction.results, late)))
            continue;
        early.insert(instruction.results.begin(), instruction.results.end());
        early.insert(instruction.operands.begin(), instruction.operands.end());
    }
    std::stable_partition(body.body.begin(), body.body.end(),
                          [&](const Instruction& instruction) { return any_in(instruction.results, early); });
}

}  // namespace

void overlap_loads(ir::Kernel& kernel) {
    const auto suits = [&](const Instruction& loop) { return loop.op == Op::For && turns_together(kernel, loop) > 1; };
    if (!ir::any_instruction(kernel, suits)) return;
    Unroller unroller;
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        return unroller.visit(rewriter, instruction, operands);
    });
    ir::walk(kernel.body, [&](Instruction& loop) {
        if (loop.op == Op::For) raise_loads(kernel, loop.regions[0]);
    });
}

}  // namespace weft::ptx
