#include "compiler/gradient/shifts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "compiler/bounds/accesses.h"

namespace weft::gradient {
namespace {

using graph::Reduction;

/// How a value changes if the extremum is moved by some amount.
struct Effect {
    enum class Kind : uint8_t {
        None,
        Shift,  ///< By `times` the amount.
        Scale,  ///< By the exponential of that.
        Other,
    };

    Kind kind = Kind::None;
    int times = 0;
    ExprList amount;  ///< Stands for it: the subscripts of the extremum's element, and then any factors.

    bool operator==(const Effect&) const = default;
};

using Kind = Effect::Kind;

Effect inverse(Effect effect) {
    effect.times = -effect.times;
    return effect;
}

/// For a sum of shifts, or a product of scales.
Effect combine(Kind kind, Effect a, const Effect& b) {
    if (a.kind == Kind::None) return b.kind == kind || b.kind == Kind::None ? b : Effect{Kind::Other};
    if (a.kind != kind || (b.kind != Kind::None && (b.kind != kind || a.amount != b.amount))) return {Kind::Other};
    a.times += b.times;
    return a.times == 0 ? Effect{} : a;
}

/// Follows one extremum, and its copies in the same statement, through the stages.
class Follower {
  public:
    Follower(Pipeline& pipeline, const std::deque<Stage>& stages, const ExprList& copies)
        : pipeline_(pipeline), stages_(stages) {
        for (const Expr copy : copies) parts_[copy] = {Kind::Shift, 1, pipeline.algebra.variables_of(copy)};
    }

    bool changes_nothing(StageId first, const std::unordered_set<StageId>& used) {
        for (StageId id = first; id < stages_.size(); ++id) {
            const Stage& stage = stages_[id];
            if (stage.kind != StageKind::Pure) {
                if (is_touched(stage)) return false;
                continue;
            }
            const Effect effect = of(stage.value);
            if (effect.kind == Kind::None) continue;
            if (effect.kind == Kind::Other || used.contains(id)) return false;
            effects_[id] = effect;
        }
        return true;
    }

    std::optional<IdleShifts::Softmax> find_softmax() {
        for (StageId id = 0; id < stages_.size() && conversions_ == 1; ++id) {
            const Stage& stage = stages_[id];
            if (stage.kind != StageKind::Pure || pipeline_[stage.value].op != Op::Div) continue;
            const graph::Node& weight = pipeline_[pipeline_[stage.value].operands[0]];
            const Expr total = pipeline_[stage.value].operands[1];
            if (weight.op != Op::Read || weight.operands != stage.variables || !effects_.contains(weight.stage()) ||
                pipeline_[stages_[weight.stage()].value].op != Op::Exp)
                continue;
            const ExprList row = of(total).amount;
            const auto picks_row = [&](Expr variable) { return std::ranges::count(row, variable) > 0; };
            if (of(stage.value).kind == Kind::None && is_sum_of(total, weight.stage()) &&
                std::ranges::all_of(ExprList(pipeline_.algebra.variables_of(total)), picks_row))
                return IdleShifts::Softmax{id, weight.stage(), total};
        }
        return std::nullopt;
    }

  private:
    bool is_sum_of(Expr total, StageId weights) const {
        if (pipeline_[total].op == Op::Read && effects_.contains(pipeline_[total].stage()))
            total = stages_[pipeline_[total].stage()].value;
        const graph::Node& node = pipeline_[total];
        return node.op == Op::Reduce && node.reduction() == Reduction::Sum &&
               pipeline_[node.operands[0]].op == Op::Read && pipeline_[node.operands[0]].stage() == weights;
    }

    bool is_touched(Stage stage) {
        ExprList roots = roots_of(stage);
        if (stage.filter) roots.push_back(*stage.filter);
        if (stage.kind == StageKind::Extend && stage.border == graph::Border::With) roots.push_back(stage.value);
        return (stage.kind >= StageKind::Update && effects_.contains(stage.source)) ||
               std::ranges::any_of(roots, [&](Expr root) { return of(root).kind != Kind::None; });
    }

    Effect of(Expr expr) {
        if (const auto found = parts_.find(expr); found != parts_.end()) return found->second;
        const graph::Node& node = pipeline_[expr];
        std::vector<Effect> operands;
        for (const Expr operand : node.operands) operands.push_back(of(operand));
        const bool is_steady = std::ranges::count(operands, Effect{}) == std::ssize(operands);
        if (node.op == Op::Read) return parts_[expr] = is_steady ? of_read(node) : Effect{Kind::Other};
        if (node.op == Op::Call) {
            const auto is_changed = [&](StageId array) { return effects_.contains(array); };
            if (std::ranges::any_of(pipeline_.entry.functions[node.immediate].arrays, is_changed)) return {Kind::Other};
        }
        if (is_steady) return parts_[expr] = {};
        return parts_[expr] = is_float(node.type) ? of_operation(node, operands) : Effect{Kind::Other};
    }

    Effect of_read(const graph::Node& read) {
        if (!effects_.contains(read.stage())) return {};
        Effect effect = effects_.at(read.stage());
        index::Substitution at;
        for (size_t axis = 0; axis < read.operands.size(); ++axis)
            at[stages_[read.stage()].variables[axis]] = pipeline_.sym(read.operands[axis]).expr;
        for (Expr& part : effect.amount) part = pipeline_.algebra.substitute(part, at);
        return effect;
    }

    Effect of_operation(const graph::Node& node, const std::vector<Effect>& operands) {
        const Effect& a = operands[0];
        const Effect& b = operands.back();
        switch (node.op) {
            case Op::Cast: return a;
            case Op::Neg: return a.kind == Kind::Shift ? inverse(a) : a;
            case Op::Add:
            case Op::Sub:
                return a.kind == Kind::Scale && a == b ? a
                                                       : combine(Kind::Shift, a, node.op == Op::Add ? b : inverse(b));
            case Op::Mul:
                if (a.kind == Kind::Shift && b.kind == Kind::None) return multiplied(a, node.operands[1]);
                if (b.kind == Kind::Shift && a.kind == Kind::None) return multiplied(b, node.operands[0]);
                return combine(Kind::Scale, a, b);
            case Op::Div:
                if (a.kind != Kind::Shift || b.kind != Kind::None) return combine(Kind::Scale, a, inverse(b));
                return multiplied(a, exprs().op(Op::Div, {exprs().integer(node.type, 1), node.operands[1]}));
            case Op::Exp: return converted(a, Kind::Shift, Kind::Scale);
            case Op::Exp2:
                return converted(multiplied(a, exprs().constant(Scalar::of_float(node.type, std::numbers::ln2))),
                                 Kind::Shift, Kind::Scale);
            case Op::Log: return converted(a, Kind::Scale, Kind::Shift);
            case Op::If:
            case Op::Select: return a.kind == Kind::None ? of_choice(node, operands[1], b) : Effect{Kind::Other};
            case Op::Reduce: return of_reduction(node, operands);
            default: return {Kind::Other};
        }
    }

    static Effect multiplied(Effect effect, Expr factor) {
        effect.amount.push_back(factor);
        return effect;
    }

    Effect converted(Effect effect, Kind from, Kind to) {
        ++conversions_;
        effect.kind = effect.kind == from ? to : Kind::Other;
        return effect;
    }

    /// No scale changes 0, and no shift an infinity.
    Effect of_choice(const graph::Node& node, const Effect& then, const Effect& otherwise) {
        const auto absorbs = [&](Expr arm, const Effect& effect) {
            const auto known = exprs().constant_of(arm);
            return known && (effect.kind == Kind::Scale ? known->as_float() == 0 : std::isinf(known->as_float()));
        };
        if (then == otherwise || absorbs(node.operands[2], then)) return then;
        return absorbs(node.operands[1], otherwise) ? otherwise : Effect{Kind::Other};
    }

    Effect of_reduction(const graph::Node& node, const std::vector<Effect>& operands) {
        const Effect& term = operands[0];
        const auto varies = [&](Expr part) {
            return std::ranges::any_of(node.ranges(), [&](const graph::Range& range) {
                return pipeline_.algebra.depends_on(part, range.variable);
            });
        };
        const bool passes =
            node.reduction() == Reduction::Sum ? term.kind == Kind::Scale : node.reduction() != Reduction::Product;
        const bool has_steady_ranges = std::ranges::count(operands, Effect{}) + 1 == std::ssize(operands);
        return passes && has_steady_ranges && term.kind != Kind::None && std::ranges::none_of(term.amount, varies)
                   ? term
                   : Effect{Kind::Other};
    }

    graph::Exprs& exprs() { return pipeline_.entry.exprs; }

    Pipeline& pipeline_;
    const std::deque<Stage>& stages_;
    std::unordered_map<Expr, Effect> parts_;
    std::unordered_map<StageId, Effect> effects_;  ///< Of the stages that change, in terms of their variables.
    int conversions_ = 0;                          ///< Between shifts and scales.
};

/// Returns the float extrema in a value. Those that differ only in the name of their variable are listed together.
std::vector<ExprList> extrema_in(Pipeline& pipeline, Expr value) {
    std::vector<ExprList> found;
    for_each_node(pipeline, {value}, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.op != Op::Reduce || !is_float(node.type) || node.reduction() < Reduction::Min) return;
        const auto is_alike = [&](const ExprList& copies) {
            const graph::Node& first = pipeline[copies[0]];
            if (node.operands.size() != 4 || first.operands.size() != 4 || first.immediate != node.immediate)
                return false;
            index::Substitution renamed = {{node.operands[1], first.operands[1]}};
            ExprList operands = node.operands;
            for (Expr& operand : operands) operand = pipeline.algebra.substitute(operand, renamed);
            return operands == first.operands;
        };
        const auto alike = std::ranges::find_if(found, is_alike);
        (alike == found.end() ? found.emplace_back() : *alike).push_back(expr);
    });
    return found;
}

}  // namespace

IdleShifts find_idle_shifts(Pipeline& pipeline, const std::deque<Stage>& stages,
                            const std::unordered_set<StageId>& used) {
    IdleShifts idle;
    for (StageId id = 0; id < stages.size(); ++id) {
        if (stages[id].kind != StageKind::Pure) continue;
        for (const ExprList& copies : extrema_in(pipeline, stages[id].value)) {
            Follower follower(pipeline, stages, copies);
            if (!follower.changes_nothing(id, used)) continue;
            idle.extrema.insert(copies.begin(), copies.end());
            if (const auto softmax = follower.find_softmax()) idle.softmaxes.push_back(*softmax);
        }
    }
    return idle;
}

}  // namespace weft::gradient
