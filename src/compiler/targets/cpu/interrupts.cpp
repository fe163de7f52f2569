#include "compiler/targets/cpu/interrupts.h"

#include <algorithm>
#include <cmath>

#include "compiler/targets/cpu/buffers.h"

namespace weft::cpu {
namespace {

/// The instructions that may run between two polls: some tens of milliseconds.
constexpr double kBudget = 1 << 26;
/// A poll in every turn costs a body of more instructions than this next to nothing.
constexpr double kLightBody = 256;
/// A loop along an array needs no poll if its body is no longer than this.
constexpr double kHeaviestSweep = 2048;

double work_of(const Context& context, const ir::Region& region);

double work_of_turn(const Context& context, const ir::Instruction& instruction) {
    double work = 1;
    for (const ir::Region& region : instruction.regions) work += work_of(context, region);
    return work;
}

/// Returns an upper bound on how many times the instruction's regions run.
double most_turns(const Context& context, const ir::Instruction& instruction) {
    if (instruction.op != Op::For) return instruction.op == Op::While ? kBudget : 1;
    const auto facts = [&](int operand) { return context.facts[instruction.operands[operand]]; };
    const double span = static_cast<double>(facts(1).high) - static_cast<double>(facts(0).low);
    return std::max(std::ceil(span / std::max(static_cast<double>(facts(2).low), 1.0)), 1.0);
}

/// Returns an upper bound on the instructions that the region runs.
double work_of(const Context& context, const ir::Region& region) {
    double work = 0;
    for (const ir::Instruction& instruction : region.body) {
        if (instruction.op == Op::Const) continue;
        work += std::min(most_turns(context, instruction) * work_of_turn(context, instruction), kBudget);
    }
    return work;
}

/// Whether `offset` is made from `counter` by sums and products.
bool follows(const Context& context, ir::Value offset, ir::Value counter, int depth = 8) {
    if (offset == counter) return true;
    const ir::Instruction* definition = context.definitions[offset];
    if (definition == nullptr || depth == 0) return false;
    const Op op = definition->op;
    return (op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Shl || op == Op::Cast) &&
           std::ranges::any_of(definition->operands,
                               [&](ir::Value operand) { return follows(context, operand, counter, depth - 1); });
}

/// Whether each turn moves on through an array, whose size therefore bounds the loop.
bool sweeps_memory(const Context& context, const ir::Instruction& loop) {
    bool sweeps = false;
    ir::walk(loop.regions[0], [&](const ir::Instruction& access) {
        sweeps = sweeps || (is_access(access.op) && follows(context, access.operands[0], loop.regions[0].arguments[0]));
    });
    return sweeps;
}

}  // namespace

std::optional<int64_t> turns_between_polls(const Context& context, const ir::Instruction& loop) {
    if (!context.machine.is_x86() && !context.machine.is_aarch64()) return std::nullopt;
    const double work = work_of_turn(context, loop);
    if (most_turns(context, loop) * work < kBudget) return std::nullopt;
    // These are the hottest loops, and have no register to spare. They end with their array.
    if (loop.op == Op::For && work <= kHeaviestSweep && sweeps_memory(context, loop)) return std::nullopt;
    return work > kLightBody ? 1 : static_cast<int64_t>(kBudget / work);
}

void poll_interrupt(Context& context) {
    Function& code = context.code;
    const Term flag = code.instruction({Element::I32}, "load volatile i32, " + interrupt_flag(context).typed());
    code.leave_unless(code.binary("icmp eq", flag, 0));
}

}  // namespace weft::cpu
