#include "compiler/targets/wgsl/synchronisation.h"

#include <algorithm>
#include <unordered_map>

namespace weft::wgsl {
namespace {

using ir::Instruction;
using Instructions = std::unordered_set<const Instruction*>;

/// Follows the uniformity analysis of the WGSL specification, erring towards "varies".
class Uniformity {
  public:
    explicit Uniformity(const ir::Kernel& kernel) : kernel_(kernel), varies_(kernel.types.size()) {
        do {
            changed_ = false;
            region(kernel.body);
        } while (changed_);
    }

    Instructions broadcasts;

  private:
    bool varies(const ir::Values& values) const {
        return std::any_of(values.begin(), values.end(), [&](ir::Value value) { return varies_[value]; });
    }

    void mark(ir::Value value) {
        changed_ |= !varies_[value];
        varies_[value] = true;
    }

    /// Returns whether the region holds a barrier.
    bool region(const ir::Region& region) {
        bool waits = false;
        for (const Instruction& instruction : region.body) {
            const Op op = instruction.op;
            waits |= op == Op::Barrier;
            if (!instruction.regions.empty()) {
                waits |= control(instruction);
            } else if (varies(instruction.operands) || is_source(instruction)) {
                for (const ir::Value result : instruction.results) mark(result);
            }
        }
        return waits;
    }

    bool is_source(const Instruction& instruction) const {
        const Op op = instruction.op;
        if (is_access(op)) {
            const ir::Buffer& buffer = kernel_.buffers[instruction.buffer()];
            return buffer.written || buffer.space != ir::Space::Global;
        }
        return op == Op::LocalId || op == Op::SubgroupLane || op == Op::SubgroupSize ||
               info_of(op).op_class == OpClass::Subgroup;
    }

    bool control(const Instruction& control) {
        bool waits = false;
        for (const ir::Region& inner : control.regions) waits |= region(inner);
        const bool diverges = varies(control.deciders());
        if (diverges && waits) broadcasts.insert(&control);

        // Carried values stand last among the operands and the arguments.
        const size_t count = control.results.size();
        for (size_t i = 0; i < count; ++i) {
            const auto carried = [&](const ir::Values& values) { return values[values.size() - count + i]; };
            const ir::Value first = carried(control.op == Op::If ? control.regions[0].yields : control.operands);
            if (!(diverges && !waits) && !varies({first, carried(control.regions.back().yields)})) continue;
            mark(control.results[i]);
            for (const ir::Region& inner : control.regions) {
                if (control.op != Op::If) mark(carried(inner.arguments));
            }
        }
        return waits;
    }

    const ir::Kernel& kernel_;
    std::vector<bool> varies_;
    bool changed_ = false;
};

/// Works on the kernel's outermost instructions: all that one of them holds may happen in any order.
Instructions barriers_between_accesses(const ir::Kernel& kernel) {
    std::unordered_map<ir::BufferId, std::pair<size_t, size_t>> spans;
    std::vector<std::pair<const Instruction*, size_t>> barriers;
    for (size_t place = 0; place < kernel.body.body.size(); ++place) {
        const auto note = [&](const Instruction& instruction) {
            if (instruction.op == Op::Barrier) barriers.emplace_back(&instruction, place);
            if (!is_access(instruction.op)) return;
            const ir::Buffer& buffer = kernel.buffers[instruction.buffer()];
            if (buffer.space != ir::Space::Global || !buffer.written) return;
            spans.try_emplace(instruction.buffer(), place, place).first->second.second = place;
        };
        note(kernel.body.body[place]);
        for (const ir::Region& inner : kernel.body.body[place].regions) ir::walk(inner, note);
    }
    Instructions found;
    for (const auto& [barrier, place] : barriers) {
        for (const auto& [buffer, span] : spans) {
            if (span.first <= place && place <= span.second) found.insert(barrier);
        }
    }
    return found;
}

}  // namespace

Synchronisation::Synchronisation(const ir::Kernel& kernel)
    : need_broadcast(Uniformity(kernel).broadcasts), order_storage(barriers_between_accesses(kernel)) {}

}  // namespace weft::wgsl
