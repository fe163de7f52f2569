#include "compiler/passes/arrange_threads.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/analysis.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Value;

/// A group narrower than this is taken as one long row.
constexpr uint32_t kMinRowLength = 4;
/// A loop with more carried values than this has work enough to overlap, and no registers to spare.
constexpr size_t kMaxChains = 4;

bool holds(const Region& region, const auto& matches) {
    bool found = false;
    ir::walk(region, [&](const Instruction& instruction) { found = found || matches(instruction); });
    return found;
}

bool shows_subgroups(const Instruction& instruction) {
    const Op op = instruction.op;
    return op == Op::SubgroupLane || op == Op::SubgroupSize || info_of(op).op_class == OpClass::Subgroup;
}

bool is_loop(const Instruction& instruction) { return instruction.op == Op::For || instruction.op == Op::While; }

/// An innermost loop in which each turn waits for the last one's floats.
bool waits_on_floats(const ir::Kernel& kernel, const Instruction& loop) {
    const auto interrupts = [](const Instruction& inner) { return is_loop(inner) || inner.op == Op::Barrier; };
    return is_loop(loop) && loop.results.size() <= kMaxChains && !holds(loop.regions.back(), interrupts) &&
           std::any_of(loop.results.begin(), loop.results.end(), [&](Value v) { return is_float(kernel.type_of(v)); });
}

bool loops_over_memory(const Instruction& loop) {
    const auto accesses = [](const Region& region) {
        return holds(region, [](const Instruction& inner) { return is_access(inner.op); });
    };
    return is_loop(loop) && std::any_of(loop.regions.begin(), loop.regions.end(), accesses);
}

/// Whether `local_id.x` picks among neighbours, and the loop's variable moves them on, in some global access.
bool walks_abreast(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, const Region& body) {
    std::vector<bool> moves(kernel.types.size());
    std::vector<bool> follows_x(kernel.types.size());
    moves[body.arguments[0]] = true;
    bool found = false;
    ir::walk(kernel.body, [&](const Instruction& instruction) {
        const ir::Values& operands = instruction.operands;
        if (is_access(instruction.op) && kernel.buffers[instruction.buffer()].space == ir::Space::Global) {
            const ir::Facts& offset = facts[operands[0]];
            const bool is_near =
                offset.spread == ir::Spread::Linear ? std::abs(offset.stride) <= 4 : follows_x[operands[0]];
            found = found || (moves[operands[0]] && is_near);
        }
        if (instruction.results.size() != 1 || info_of(instruction.op).op_class > OpClass::Scalar) return;
        const Value result = instruction.result();
        const bool adds = instruction.op == Op::Add || instruction.op == Op::Cast;
        moves[result] = std::any_of(operands.begin(), operands.end(), [&](Value v) { return moves[v]; });
        follows_x[result] = facts[result].stride == 1 || (adds && std::any_of(operands.begin(), operands.end(),
                                                                              [&](Value v) { return follows_x[v]; }));
    });
    return found;
}

void add_barriers(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, Region& region) {
    for (Instruction& control : region.body) {
        if (control.op != Op::For && control.op != Op::If) continue;
        if (!std::ranges::all_of(control.deciders(), [&](Value v) { return facts[v].spread == ir::Spread::Uniform; }))
            continue;
        for (Region& inner : control.regions) add_barriers(kernel, facts, inner);
        Region& body = control.regions[0];
        if (control.op == Op::For && control.results.size() <= kMaxChains && walks_abreast(kernel, facts, body)) {
            body.body.insert(body.body.begin(), {.op = Op::Barrier});
        }
    }
}

}  // namespace

Arrangement arrange_threads(const ir::Kernel& kernel, uint32_t register_lanes) {
    const uint32_t x = kernel.group[0];
    const uint32_t threads = x * kernel.group[1] * kernel.group[2];
    const bool shows = holds(kernel.body, shows_subgroups);
    // A second register of lanes gives the processor something to do meanwhile.
    const bool doubles =
        !shows && holds(kernel.body, [&](const Instruction& loop) { return waits_on_floats(kernel, loop); });
    const uint32_t wanted = register_lanes * (doubles ? 2 : 1);

    // Where subgroups show, each must be the next so many threads, and only the last may be short.
    const uint32_t in_row = shows && x != threads ? x & (0 - x) : std::bit_ceil(x);
    // Lanes from several rows have no contiguous accesses, which matters only in loops.
    const bool joins_rows =
        in_row < kMinRowLength || (doubles && in_row < wanted && !holds(kernel.body, loops_over_memory));
    if (joins_rows) return {threads, threads, std::min(wanted, std::bit_ceil(threads))};
    return {threads, x, std::min(wanted, in_row)};
}

void keep_threads_abreast(ir::Kernel& kernel) { add_barriers(kernel, ir::analyse(kernel), kernel.body); }

}  // namespace weft::passes
