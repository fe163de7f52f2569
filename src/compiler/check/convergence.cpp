#include "compiler/check/convergence.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

/// The values that decide whether, and how often, an instruction's regions run.
ir::Values deciders_of(const ir::Instruction& control) {
    if (control.op == Op::While) return control.regions[0].yields;
    return {control.operands.begin(), control.operands.begin() + (control.op == Op::For ? 3 : 1)};
}

void refuse_cooperation(const ir::Instruction& control, Location culprit) {
    const bool is_loop = control.op != Op::If && !culprit;
    for (const ir::Region& region : control.regions) {
        ir::walk(region, [&](const ir::Instruction& inner) {
            if (inner.op != Op::Barrier && info_of(inner.op).op_class != OpClass::Subgroup) return;
            const std::string_view name = info_of(inner.op).name;
            fail(culprit ? culprit : control.location,
                 fmt::format("the threads of a group may {}, so they may not all reach the `{}` on line {}",
                             is_loop ? "run this loop different numbers of times" : "disagree on this branch", name,
                             inner.location.line),
                 is_loop ? "give the loop bounds that the whole group shares, and test the thread's own part inside it"
                         : fmt::format("let every thread reach the `{}`: branch around the work, not around it", name));
        });
    }
}

void check_region(const ir::Region& region, const std::vector<ir::Facts>& facts, const Exits& exits) {
    for (const ir::Instruction& instruction : region.body) {
        if (instruction.regions.empty()) continue;
        const ir::Values deciders = deciders_of(instruction);
        if (std::ranges::any_of(deciders,
                                [&](ir::Value value) { return facts[value].spread != ir::Spread::Uniform; })) {
            refuse_cooperation(instruction, exits.culprit(deciders[0], facts));
        } else {
            for (const ir::Region& inner : instruction.regions) check_region(inner, facts, exits);
        }
    }
}

}  // namespace

Location Exits::culprit(ir::Value test, const std::vector<ir::Facts>& facts) const {
    const auto found = suspects_.find(test);
    if (found == suspects_.end()) return {};
    for (size_t i = found->second.first; i < found->second.second; ++i) {
        if (facts[branches_[i].condition].spread != ir::Spread::Uniform) return branches_[i].location;
    }
    return {};
}

void require_convergence(const ir::Kernel& kernel, const Exits& exits) {
    check_region(kernel.body, ir::analyse(kernel), exits);
}

}  // namespace weft::check
