// The forward pass again, with a stage for each value that both it and a gradient may need.
#include <fmt/core.h>

#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/gradient/reverser.h"
#include "compiler/syntax/ast.h"

namespace weft::gradient {
namespace {

bool is_extremum(const graph::Node& node) {
    return node.op == Op::Reduce &&
           (node.reduction() == graph::Reduction::Min || node.reduction() == graph::Reduction::Max);
}

bool has_float_product(const Pipeline& pipeline, Expr root) {
    bool found = false;
    for_each_node(pipeline, {root},
                  [&](Expr part) { found = found || (pipeline[part].op == Op::Mul && is_float(pipeline[part].type)); });
    return found;
}

}  // namespace

/// A result serves only where nothing reads its stage beyond the output's shape.
void Reverser::drop_partial_results() {
    std::erase_if(saved_, [&](const auto& pair) {
        return stages_[pair.first].kind == StageKind::Extend ||
               !holds(pipeline_.whole(pair.second), box_of(pair.first));
    });
}

void Reverser::forward(StageId first, StageId end) {
    for (StageId id = first; id < end; ++id) {
        if (stages_[id].kind != StageKind::Carried) {
            forward_stage(id);
            continue;
        }
        const uint32_t loop = stages_[id].loop;
        forward_loop(loop);
        id = plain_.entry.loops[loop].results.back();
    }
}

void Reverser::forward_stage(StageId id) {
    if (stages_[id].kind == StageKind::Update && has_gradient(id)) restate_update(id);
    const Stage& stage = stages_[id];
    if (stage.kind == StageKind::Pure) {
        Expr value = stage.value;
        if (has_gradient(id)) {
            // An extremum must equal one of its terms to the bit, which a saved one need not.
            const bool may_stand_in = !is_extremum(exprs_[value]) || !saved_.contains(id);
            value = known(id, value, stage.variables);
            if (may_stand_in && !exprs_[stage.value].operands.empty())
                values_[id][stage.value] = read(id, stage.variables);
        }
        if (!saved_.contains(id)) emit({.stage = id, .places = stage.variables, .value = value});
    }
    if (stage.kind == StageKind::Launched && plain_.calls.contains(stage.launch) &&
        (stages_[id - 1].kind != stage.kind || stages_[id - 1].launch != stage.launch))
        forward_call(plain_.calls.at(stage.launch));
    if (saved_.contains(id)) return emit_copy(id, saved_.at(id));
    if (stage.kind == StageKind::Update) {
        emit_copy(id, stage.source);
        emit({Kind::Assign, id, stage.site, stage.value, stage.loops, stage.filter});
    } else if (stage.kind == StageKind::Extend) {
        emit({.kind = Kind::Extend,
              .stage = id,
              .value = stage.border == graph::Border::With ? std::optional(stage.value) : std::nullopt,
              .arguments = {argument_for(stage.source, id)}});
    } else if (stage.kind == StageKind::Launched && !plain_.calls.contains(stage.launch)) {
        emit_copy(id, stage.source);
    }
}

/// Gives a value a stage over those of the variables that it uses, and returns the read of that. In `name`, "{}" stands
/// for the served stage's.
Expr Reverser::lift(StageId served, const std::string& name, Expr value, const ExprList& variables) {
    ExprList used = variables;
    std::erase_if(used, [&](Expr variable) { return !algebra_.depends_on(value, variable); });
    const graph::Node& node = exprs_[value];
    if (used.size() > ast::kMaxAxes || node.operands.empty() || node.op == Op::Read) return value;
    const ExprList& site = stages_[served].site;
    std::ranges::stable_sort(used, {}, [&](Expr variable) {
        return std::ranges::find_if(site, [&](Expr place) { return algebra_.depends_on(place, variable); }) -
               site.begin();
    });
    const StageId id = add_stage(fmt::format(fmt::runtime(name), stages_[served].name), node.type, used.size());
    emit({.stage = id, .places = used, .value = value});
    return read(id, used);
}

/// Returns the value of a part of a stage, in which `variables` are bound.
Expr Reverser::known(StageId stage, Expr expr, const ExprList& variables) {
    if (const auto found = values_[stage].find(expr); found != values_[stage].end()) return found->second;
    const graph::Node& node = exprs_[expr];
    if (node.operands.empty()) return expr;
    ExprList operands = node.operands;
    if (node.op != Op::Reduce) {
        for (Expr& operand : operands) operand = known(stage, operand, variables);
        return values_[stage][expr] = operands == node.operands ? expr : algebra_.rebuild(node, std::move(operands));
    }
    ExprList inner = variables;
    std::ranges::copy(variables_of(node.ranges()), std::back_inserter(inner));
    Expr term = known(stage, operands[0], inner);
    // Another statement might fuse the product differently, and then find no term that equals the result.
    if (is_extremum(node) && is_active(expr) && has_float_product(pipeline_, term))
        term = values_[stage][operands[0]] = lift(stage, "{}.term", term, inner);
    const Expr total = exprs_.reduce(node.reduction(), term, node.ranges(), node.location);
    return values_[stage][expr] = lift(stage, "{}.total", total, variables);
}

}  // namespace weft::gradient
