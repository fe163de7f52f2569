#include "compiler/gradient/reverser.h"

#include <algorithm>
#include <utility>

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/gradient/copies.h"
#include "compiler/gradient/shifts.h"
#include "compiler/transform/stepping.h"

namespace weft::gradient {

using graph::Role;

ExprList variables_of(const Ranges& ranges) {
    ExprList variables;
    for (const graph::Range& range : ranges) variables.push_back(range.variable);
    return variables;
}

bool holds(const Box& outer, const Box& inner) {
    return std::ranges::equal(inner, outer, [](const Bounds& used, const Bounds& held) {
        return proves_at_most(held.low, used.low) && proves_at_most(used.high, held.high);
    });
}

Reverser::Reverser(Pipeline& pipeline, PlainEntry plain)
    : pipeline_(pipeline),
      algebra_(pipeline.algebra),
      exprs_(pipeline.entry.exprs),
      plain_(std::move(plain)),
      stages_(plain_.entry.stages.begin(), plain_.entry.stages.end()) {
    for (Stage& stage : stages_) rebind(stage);
    for (StageId id = 0; id < stages_.size(); ++id) {
        if (stages_[id].kind == StageKind::Pure)
            stages_[id].value = without_idle_guards(stages_[id].value, domain_of(id));
    }
}

Backward Reverser::run(const std::vector<uint32_t>& wanted) {
    const auto count = static_cast<StageId>(stages_.size());
    const std::vector<graph::Parameter>& parameters = plain_.entry.parameters;
    const auto shape_of = [](const graph::Parameter& parameter) {
        ExprList shape;
        for (const graph::Extent& extent : parameter.shape) shape.push_back(extent.value);
        return shape;
    };
    const auto add_like = [&](uint32_t number, const std::string& prefix) {
        const graph::Parameter& exact = pipeline_.entry.parameters[number];
        return Backward::Parameter{add_stage(prefix + exact.name, exact.type, exact.shape.size(), shape_of(exact)),
                                   shape_of(parameters[number])};
    };
    for (uint32_t number = 0; number < parameters.size(); ++number) {
        const graph::Parameter& parameter = parameters[number];
        Backward::Parameter& given = made_.inputs.emplace_back(add_like(number, ""));
        const auto is_its_input = [&](const Stage& stage) {
            return stage.kind == StageKind::Input && stage.parameter == number;
        };
        if (parameter.role == Role::Scalar) {
            given.scalar = exprs_.make({Op::Parameter, parameter.type, number});
        } else if (parameter.role == Role::Output) {
            saved_[parameter.result.value_or(0)] = given.stage;
        } else {
            given.stage = static_cast<StageId>(std::ranges::find_if(stages_, is_its_input) - stages_.begin());
        }
    }
    for (const uint32_t number : wanted) {
        const auto& [stage, shape, scalar] = made_.inputs[number];
        active_.insert(stage);
        if (scalar) scalars_[*scalar] = stage;
    }
    drop_partial_results();
    skip_idle_shifts();
    find_active_stages();

    for (StageId id = 0; id < count; ++id) {
        if (stages_[id].kind == StageKind::Table) emit({.kind = Kind::Table, .stage = id});
    }
    forward(0, count);
    for (uint32_t number = 0; number < parameters.size(); ++number) {
        const graph::Parameter& parameter = parameters[number];
        if (!parameter.result || !is_float(parameter.type)) continue;
        made_.inputs.push_back(add_like(number, "d_"));
        contribute_all(*parameter.result, made_.inputs.back().stage, pipeline_.whole(made_.inputs.back().stage));
    }
    backward(0, count);
    std::vector<StageId> outputs;
    for (const uint32_t number : wanted) {
        const graph::Parameter& parameter = parameters[number];
        const StageId input = made_.inputs[number].stage;
        const StageId output =
            made_.outputs.emplace_back(add_like(number, parameter.role == Role::InOut ? "d_old_" : "d_")).stage;
        const StageId total =
            total_of(input, pipeline_.whole(input), is_half(parameter.type) ? std::nullopt : std::optional(output));
        if (total != output) emit_copy(output, total);
        outputs.push_back(output);
    }
    skip_copies(pipeline_, made_.body);
    prune(pipeline_, made_.body, outputs);
    change_in_place(pipeline_, made_.body);
    for (const auto& [of, number] : slopes_) made_.slopes[number] = of.second;
    return std::move(made_);
}

void Reverser::rebind(Stage& stage) {
    index::Substitution memo;
    const auto renew = [&](Expr& variable) {
        const Expr index = algebra_.variable(exprs_.name_of(variable)).expr;
        memo[std::exchange(variable, index)] = exprs_.cast(Type::I32, index);
    };
    const auto as_place = [&](Expr& place) {
        place = rebound(place, memo);
        if (exprs_.type_of(place) == Type::I32) place = as_index(pipeline_, place).expr;
    };
    if (stage.kind != StageKind::Pure && stage.kind != StageKind::Update) return;
    std::ranges::for_each(stage.variables, renew);
    for (graph::Range& loop : stage.loops) {
        as_place(loop.begin);
        as_place(loop.end);
        renew(loop.variable);
    }
    std::ranges::for_each(stage.site, as_place);
    stage.value = rebound(stage.value, memo);
    if (stage.filter) stage.filter = rebound(*stage.filter, memo);
}

Expr Reverser::rebound(Expr expr, index::Substitution& memo) {
    if (const auto found = memo.find(expr); found != memo.end()) return found->second;
    const graph::Node& node = exprs_[expr];
    if (node.operands.empty()) return expr;
    ExprList operands = node.operands;
    if (node.op == Op::Reduce) {
        index::Substitution inner = memo;
        for (size_t i = 1; i < operands.size(); i += 3) {
            for (const size_t end : {i + 1, i + 2})
                operands[end] = as_index(pipeline_, rebound(operands[end], inner)).expr;
            const Expr index = algebra_.variable(exprs_.name_of(operands[i])).expr;
            inner[std::exchange(operands[i], index)] = exprs_.cast(Type::I32, index);
        }
        operands[0] = rebound(operands[0], inner);
    } else {
        for (Expr& operand : operands) {
            operand = rebound(operand, memo);
            if (node.op == Op::Read && exprs_.type_of(operand) == Type::I32)
                operand = as_index(pipeline_, operand).expr;
        }
    }
    // Whether a product is fused is decided again from the text.
    return memo[expr] = exprs_.make(
               {node.op, node.type, node.op == Op::Mul ? 0 : node.immediate, std::move(operands), node.location});
}

/// A read that stays in its array needs no guard. A mask on the operands of a product would leave it no product.
Expr Reverser::without_idle_guards(Expr value, const Ranges& domain) {
    const auto is_inside = [&](const graph::Node& read) {
        const Syms known = margins_of(pipeline_, domain);
        const Syms at = pipeline_.syms(read.operands);
        // The proof takes no array to be empty, which a constant subscript would rely on.
        const auto moves = [&](Sym place) {
            return algebra_.is_exact(place.expr) && !algebra_.variables_of(place.expr).empty();
        };
        const auto follows = [&](Sym margin) { return transforms::follows_from(known, margin); };
        return stages_[read.stage()].kind != StageKind::Extend && std::ranges::all_of(at, moves) &&
               std::ranges::all_of(transforms::margins_within(at, box_of(read.stage())), follows);
    };
    index::Substitution memo;
    for (const Expr reduce : outer_reductions(pipeline_, {value})) {
        const graph::Node& node = exprs_[reduce];
        Ranges around = domain;
        std::ranges::copy(node.ranges(), std::back_inserter(around));
        memo[reduce] = exprs_.reduce(node.reduction(), without_idle_guards(node.operands[0], around), node.ranges(),
                                     node.location);
    }
    return transform(pipeline_, value, memo, [&](Expr expr) {
        const graph::Node& node = exprs_[expr];
        const bool is_idle =
            node.op == Op::If && exprs_[node.operands[1]].op == Op::Read && is_inside(exprs_[node.operands[1]]);
        return is_idle ? node.operands[1] : expr;
    });
}

void Reverser::skip_idle_shifts() {
    std::unordered_set<StageId> used;
    for (const graph::Parameter& parameter : plain_.entry.parameters) {
        if (parameter.result) used.insert(*parameter.result);
    }
    const auto use_reads = [&](Expr root) {
        for_each_node(pipeline_, {root}, [&](Expr part) {
            if (exprs_[part].op == Op::Read) used.insert(exprs_[part].stage());
        });
    };
    for (const auto& [launch, call] : plain_.calls) {
        for (const KernelCall::Argument& argument : call.arguments) {
            if (argument.role == Role::Scalar) use_reads(argument.given);
            if (argument.role == Role::Input || argument.role == Role::InOut) used.insert(argument.given);
        }
    }
    IdleShifts idle = find_idle_shifts(pipeline_, stages_, used);
    idle_extrema_ = std::move(idle.extrema);
    for (const auto& [result, weights, total] : idle.softmaxes) {
        if (!saved_.contains(result) || box_of(weights) != box_of(result)) continue;
        saved_[weights] = saved_.at(result);
        values_[result][total] = exprs_.integer(stages_[result].type, 1);
    }
}

/// A stage is *active* if its value changes smoothly with a wanted input, or holds the bits of one that does.
void Reverser::find_active_stages() {
    const auto changes = [&](const Stage& stage) {
        if (stage.kind == StageKind::Launched && plain_.calls.contains(stage.launch)) {
            // Integers that it leaves can hold a float's bits only if it is given some.
            return std::ranges::any_of(
                plain_.calls.at(stage.launch).arguments, [&](const KernelCall::Argument& argument) {
                    if (!is_float(stage.type) && (argument.role == Role::Scalar || has_gradient(argument.given)))
                        return false;
                    return argument.role == Role::Scalar
                               ? is_active(argument.given)
                               : argument.role != Role::Output && active_.contains(argument.given);
                });
        }
        const bool has_value =
            stage.kind == StageKind::Pure || stage.kind == StageKind::Update || stage.border == graph::Border::With;
        return (has_value && is_active(stage.value)) ||
               (stage.kind >= StageKind::Update && active_.contains(stage.source));
    };
    // A loop hands what one turn leaves to the next.
    for (size_t before = 0; before != active_.size();) {
        before = active_.size();
        active_parts_.clear();
        for (StageId id = 0; id < plain_.entry.stages.size(); ++id) {
            const Stage& stage = stages_[id];
            if (!changes(stage) && (stage.kind != StageKind::Looped || !active_.contains(stage.carried))) continue;
            active_.insert(id);
            if (stage.kind == StageKind::Looped) active_.insert(stage.carried);
        }
    }
}

bool Reverser::is_active(Expr expr) {
    const graph::Node& node = exprs_[expr];
    if (node.type == Type::Bool || (node.op == Op::Reduce && node.reduction() >= graph::Reduction::ArgMin))
        return false;
    if (node.op == Op::Cast && is_float(node.type) != is_float(exprs_.type_of(node.operands[0]))) return false;
    if (idle_extrema_.contains(expr)) return false;
    if (node.op == Op::Read) return active_.contains(node.stage());
    if (node.op == Op::Parameter) return scalars_.contains(expr);
    if (const auto found = active_parts_.find(expr); found != active_parts_.end()) return found->second;
    bool changes = false;
    for (size_t i = 0; i < node.operands.size() && !changes; ++i)
        changes =
            (node.op == Op::Reduce || node.op == Op::Call || node.op == Op::Bitcast || is_differentiable(node.op, i)) &&
            is_active(node.operands[i]);
    if (node.op == Op::Call) {
        const auto is_active_array = [&](StageId array) { return active_.contains(array); };
        changes = changes || std::ranges::any_of(pipeline_.entry.functions[node.immediate].arrays, is_active_array);
    }
    return active_parts_[expr] = changes;
}

StageId Reverser::add_stage(const std::string& name, Type type, size_t rank, std::optional<ExprList> shape) {
    // To the algebra it is data, of which nothing is known.
    stages_.push_back(
        {StageKind::Input, name, type, static_cast<uint32_t>(rank), plain_.entry.location, std::move(shape)});
    pipeline_.entry.stages.push_back(stages_.back());
    pipeline_.regions.emplace_back();
    return static_cast<StageId>(stages_.size() - 1);
}

StageId Reverser::add_gradient(StageId of, size_t rank) {
    return add_stage("d_" + stages_[of].name, gradient_type(stages_[of].type), rank);
}

/// Outside it the stage has no gradient, and may not be computed.
Box Reverser::box_of(StageId id) {
    if (boxes_.contains(id)) return boxes_.at(id);
    const StageKind kind = stages_[id].kind;
    if (kind != StageKind::Pure && kind != StageKind::Update) return pipeline_.whole(id);
    return pipeline_.regions[id] ? pipeline_.region(id).box
                                 : Box(stages_[id].rank, {pipeline_.number(0), pipeline_.number(-1)});
}

Ranges Reverser::ranges_over(const Box& box, StageId named_like) {
    const ExprList& like = stages_[named_like].variables;
    Ranges ranges;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        const std::string name = like.size() == box.size() ? exprs_.name_of(like[axis]) : "i" + std::to_string(axis);
        ranges.push_back({algebra_.variable(name).expr, box[axis].low.expr, (box[axis].high + 1).expr});
    }
    return ranges;
}

/// The stage's own variables over its box, and then its loops.
Ranges Reverser::domain_of(StageId id) {
    const Box box = box_of(id);
    Ranges domain;
    for (const Expr variable : stages_[id].variables) {
        const Bounds& bounds = box[axis_of(stages_[id], variable)];
        domain.push_back({variable, bounds.low.expr, (bounds.high + 1).expr});
    }
    for (const graph::Range& loop : stages_[id].loops) domain.push_back({loop.variable, loop.begin, loop.end});
    return domain;
}

void Reverser::emit_copy(StageId to, StageId from, const ExprList& before) {
    const ExprList variables =
        variables_of(ranges_over(Box(stages_[to].rank, {pipeline_.number(0), pipeline_.number(0)}), to));
    ExprList subscripts = before;
    subscripts.insert(subscripts.end(), variables.begin(), variables.end());
    emit({.stage = to, .places = variables, .value = exprs_.cast(stages_[to].type, read(from, subscripts))});
}

Block Reverser::collect(FunctionRef<void()> emit_statements) {
    Block inner;
    Block* const outer = std::exchange(block_, &inner);
    emit_statements();
    block_ = outer;
    return inner;
}

}  // namespace weft::gradient
