#include "compiler/passes/remove_dead_code.h"

#include <algorithm>

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Values;

/// Where the carried values start among a control instruction's operands, and among its regions' arguments.
size_t first_initial(Op op) { return op == Op::For ? 3 : op == Op::While ? 0 : 1; }
size_t first_carried(Op op) { return op == Op::While ? 0 : 1; }
bool is_loop(Op op) { return op == Op::For || op == Op::While; }
bool is_test(const Instruction& control, const Region& region) {
    return control.op == Op::While && &region == control.regions.data();
}

struct Liveness {
    std::vector<bool> live;
    bool changed = false;

    void mark(ir::Value value) {
        changed = changed || !live[value];
        live[value] = true;
    }
    void mark(const Values& values) {
        for (const ir::Value value : values) mark(value);
    }
    bool any_live(const Values& values) const {
        return std::any_of(values.begin(), values.end(), [&](ir::Value value) { return live[value]; });
    }

    bool slot_is_live(const Instruction& control, size_t slot) const {
        return live[control.results[slot]] ||
               (is_loop(control.op) &&
                std::any_of(control.regions.begin(), control.regions.end(),
                            [&](const Region& r) { return live[r.arguments[first_carried(control.op) + slot]]; }));
    }

    bool visit_control(const Instruction& control) {
        for (size_t slot = 0; slot < control.results.size(); ++slot) {
            if (!slot_is_live(control, slot)) continue;
            mark(control.results[slot]);
            if (is_loop(control.op)) mark(control.operands[first_initial(control.op) + slot]);
            for (const Region& region : control.regions) {
                if (!is_test(control, region)) mark(region.yields[slot]);
            }
        }
        bool needed = any_live(control.results);
        for (const Region& region : control.regions) needed = visit(region) || needed;
        if (!needed) return false;
        for (size_t i = 0; i < first_initial(control.op); ++i) mark(control.operands[i]);
        if (control.op == Op::While) mark(control.regions[0].yields);
        return true;
    }

    /// Says whether anything in the region is needed.
    bool visit(const Region& region) {
        bool needed = false;
        for (auto at = region.body.rbegin(); at != region.body.rend(); ++at) {
            if (!at->regions.empty()) {
                needed = visit_control(*at) || needed;
            } else if (is_needed(*at)) {
                mark(at->operands);
                needed = true;
            }
        }
        return needed;
    }

    bool is_needed(const Instruction& instruction) const {
        return info_of(instruction.op).op_class == OpClass::Effect || any_live(instruction.results) ||
               std::any_of(instruction.regions.begin(), instruction.regions.end(),
                           [](const Region& region) { return !region.body.empty(); });
    }

    void drop_dead_slots(Instruction& control) const {
        const auto erase = [](Values& values, size_t at) { values.erase(values.begin() + static_cast<long>(at)); };
        for (size_t slot = control.results.size(); slot-- > 0;) {
            if (live[control.results[slot]]) continue;
            erase(control.results, slot);
            if (is_loop(control.op)) erase(control.operands, first_initial(control.op) + slot);
            for (Region& region : control.regions) {
                if (is_loop(control.op)) erase(region.arguments, first_carried(control.op) + slot);
                if (!is_test(control, region)) erase(region.yields, slot);
            }
        }
    }

    void sweep(Region& region) const {
        for (Instruction& instruction : region.body) {
            for (Region& inner : instruction.regions) sweep(inner);
            if (!instruction.regions.empty()) drop_dead_slots(instruction);
        }
        std::erase_if(region.body, [&](const Instruction& instruction) { return !is_needed(instruction); });
    }
};

}  // namespace

void remove_dead_code(ir::Kernel& kernel) {
    Liveness liveness{std::vector<bool>(kernel.types.size())};
    liveness.mark(kernel.body.yields);
    do {
        liveness.changed = false;
        liveness.visit(kernel.body);
    } while (liveness.changed);
    liveness.sweep(kernel.body);
}

}  // namespace weft::passes
