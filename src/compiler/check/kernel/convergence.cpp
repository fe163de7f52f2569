#include "compiler/check/kernel/convergence.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

const ir::Instruction* first_cooperation(const ir::Instruction& control) {
    const ir::Instruction* first = nullptr;
    for (const ir::Region& region : control.regions) {
        ir::walk(region, [&](const ir::Instruction& inner) {
            const bool cooperates = inner.op == Op::Barrier || info_of(inner.op).op_class == OpClass::Subgroup;
            if (cooperates && first == nullptr) first = &inner;
        });
    }
    return first;
}

[[noreturn]] void refuse(const ir::Instruction& control, Location culprit, const ir::Instruction& cooperation) {
    const bool is_loop = control.op != Op::If && !culprit;
    const std::string_view name = info_of(cooperation.op).name;
    fail(culprit ? culprit : control.location,
         fmt::format("the threads of a group may {}, so they may not all reach the '{}' on line {}",
                     is_loop ? "run this loop different numbers of times" : "disagree on this branch", name,
                     cooperation.location.line),
         is_loop ? "give the loop bounds that the whole group shares, and test the thread's own part inside it"
                 : fmt::format("let every thread reach the '{}': branch around the work, not around it", name));
}

/// All that a loop of uneven length carries is uneven too. These are the facts if this one loop were even.
std::vector<ir::Facts> facts_apart_from(ir::Kernel kernel, const ir::Instruction& control) {
    const ir::Value even = kernel.new_value(Type::Bool);
    ir::walk(kernel.body, [&](ir::Instruction& loop) {
        if (loop.op == Op::While && loop.regions[0].yields == control.deciders()) loop.regions[0].yields = {even};
    });
    kernel.body.body.insert(kernel.body.body.begin(), {.op = Op::Const, .immediate = 1, .results = {even}});
    return ir::analyse(kernel);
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
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    const auto is_uniform = [&](ir::Value value) { return facts[value].spread == ir::Spread::Uniform; };
    ir::walk(kernel.body, [&](const ir::Instruction& control) {
        if (control.regions.empty() || std::ranges::all_of(control.deciders(), is_uniform)) return;
        if (const ir::Instruction* cooperation = first_cooperation(control)) {
            refuse(control, exits.culprit(control.deciders()[0], facts_apart_from(kernel, control)), *cooperation);
        }
    });
}

}  // namespace weft::check
