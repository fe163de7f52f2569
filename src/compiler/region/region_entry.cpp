#include "compiler/region/region_entry.h"

#include <fmt/core.h>

#include <map>

#include <set>
#include "bundle/reader.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/lower/family.h"
#include "compiler/region/loop_reach.h"
#include "compiler/region/sharp_spans.h"

namespace weft::region {
namespace {

using bundle::PlanOp;
using bundle::Register;
using graph::Role;

constexpr int64_t kLongestUncutAxis = 16;  ///< Channels and the like stay whole, and so packed and unrolled.
constexpr int64_t kLikelyExtent = 1024;
constexpr index::Interval kNatural = {0, INT32_MAX};

/// One axis of one array, and the scalars that place its piece.
struct Axis {
    uint32_t parameter = 0;
    uint32_t number = 0;
    Sym size;  ///< As the signature has it.
    std::string text;
    Sym whole, begin, extent;

    bool is_cut() const { return size.number().value_or(INT64_MAX) > kLongestUncutAxis; }
};

class Cutter {
  public:
    Cutter(Pipeline& pipeline, const graph::Entry& whole) : pipeline_(pipeline), entry_(pipeline.entry), plan_(entry_) {
        const auto reaches =
            whole.loops.empty() ? std::vector<Reach>() : reaches_of_loops(whole).value_or(std::vector<Reach>());
        declare_axes();
        for (uint32_t i = 0; i < entry_.parameters.size(); ++i) {
            if (entry_.parameters[i].role == Role::Output) cut_output(i);
        }
        for (auto id = static_cast<StageId>(entry_.stages.size()); id-- > 0;) {
            const Stage& stage = pipeline_.stage(id);
            if (stage.kind == StageKind::Looped && id == entry_.loops[stage.loop].results.back())
                cut_loop(stage.loop, reaches.at(stage.loop));
            fence_reads(id);
        }
        cut_inputs();
        pipeline_.order.clear();
    }

    bundle::Family family(const Sources& sources) {
        bundle::Family made = lower::make_family(sources, pipeline_);
        made.dimensions.clear();
        std::vector<bundle::Check> checks;
        for (const Axis& axis : axes_) checks.push_back(check_whole(axis));
        for (const Axis& axis : axes_) checks.push_back(check_piece(axis));  // The runtime finds these at the end.
        checks.insert(checks.end(), fence_checks_.begin(), fence_checks_.end());

        const auto shift = static_cast<Register>(made.plan.size());
        for (bundle::PlanStep step : plan_.steps) {
            Register* const operands[] = {&step.a, &step.b, &step.c};
            for (uint32_t i = 0; i < bundle::register_operands(step.op); ++i) *operands[i] += shift;
            made.plan.push_back(step);
        }
        for (bundle::Check& check : checks) {
            check.condition += shift;
            for (Register& value : check.values) value += shift;
            made.checks.push_back(std::move(check));
        }
        return made;
    }

  private:
    Sym add_scalar(std::string name, index::Interval range, int64_t likely) {
        const Expr leaf = entry_.exprs.make({Op::Parameter, Type::I32, entry_.parameters.size()});
        entry_.parameters.push_back({.name = std::move(name)});
        pipeline_.algebra.assume(leaf, range);
        pipeline_.guesses[leaf] = entry_.exprs.integer(Type::I32, likely);
        return pipeline_.sym(leaf);
    }

    std::string name_of(const Axis& axis, const char* part) const {
        return fmt::format("{}/{}{}", entry_.parameters[axis.parameter].name, part, axis.number);
    }

    void declare_axes() {
        for (uint32_t i = 0; i < entry_.parameters.size(); ++i) {
            const std::vector<graph::Extent>& shape = entry_.parameters[i].shape;
            for (uint32_t number = 0; number < shape.size(); ++number)
                axes_.push_back({i, number, pipeline_.sym(shape[number].value), shape[number].text});
        }
        for (Axis& axis : axes_) axis.whole = add_scalar(name_of(axis, "whole"), kNatural, kLikelyExtent);
        for (Axis& axis : axes_) {
            axis.begin = add_scalar(name_of(axis, "begin"), kNatural, 0);
            axis.extent = add_scalar(name_of(axis, "extent"), kNatural, pipeline_.estimate(axis.size));
            if (axis.is_cut())
                entry_.parameters[axis.parameter].shape[axis.number] = {axis.extent.expr, name_of(axis, "extent")};
        }
    }

    Syms origin_of(uint32_t parameter) {
        Syms origin;
        for (const Axis& axis : axes_) {
            if (axis.parameter == parameter) origin.push_back(axis.is_cut() ? axis.begin : pipeline_.number(0));
        }
        return origin;
    }

    ExprList shape_of(uint32_t parameter) const {
        ExprList shape;
        for (const graph::Extent& extent : entry_.parameters[parameter].shape) shape.push_back(extent.value);
        return shape;
    }

    /// piece[i] = result[begin + i].
    void cut_output(uint32_t parameter) {
        const StageId result = *entry_.parameters[parameter].result;
        const Stage& whole = pipeline_.stage(result);
        Stage piece{.name = whole.name + "/piece",
                    .type = whole.type,
                    .rank = whole.rank,
                    .location = whole.location,
                    .shape = shape_of(parameter)};
        Syms subscripts = origin_of(parameter);
        for (Sym& subscript : subscripts) {
            piece.variables.push_back(pipeline_.algebra.variable(fmt::format("i{}", piece.variables.size())).expr);
            subscript = subscript + pipeline_.sym(piece.variables.back());
        }
        piece.value = pipeline_.read(result, subscripts, whole.location);
        entry_.parameters[parameter].result = static_cast<StageId>(entry_.stages.size());
        entry_.stages.push_back(std::move(piece));
    }

    /// `change` gives the new subscript, from the stage that is read, the axis and the old one.
    void change_subscripts(StageId reader, FunctionRef<Sym(StageId, size_t, Sym)> change) {
        index::Substitution memo;
        for (Expr* expr : expressions_of(pipeline_.stage(reader))) {
            *expr = transform(pipeline_, *expr, memo, [&](Expr part) {
                const graph::Node& node = pipeline_[part];
                if (node.op != Op::Read) return part;
                Syms subscripts = pipeline_.syms(node.operands);
                for (size_t axis = 0; axis < subscripts.size(); ++axis)
                    subscripts[axis] = change(node.stage(), axis, subscripts[axis]);
                return pipeline_.read(node.stage(), subscripts, node.location);
            });
        }
        pipeline_.order.clear();
    }

    /// Returns two scalars that the query sets to these bounds.
    Bounds add_fence(const Bounds& bounds) {
        const std::string name = fmt::format("/{}", fence_checks_.size());
        const Bounds fence = {add_scalar(name + "/first", index::Interval::of(Type::I32), 0),
                              add_scalar(name + "/last", index::Interval::of(Type::I32), kLikelyExtent - 1)};
        bundle::Check check{plan_.constant(1), "the scalars do not fit the regions: call weft_invocation_set_regions"};
        for (const auto& [scalar, end] : {std::pair(fence.low, bounds.low), std::pair(fence.high, bounds.high)}) {
            const Register value = clamp(plan_.evaluate(end.expr), INT32_MIN, INT32_MAX);
            check.condition = both(check.condition, plan_.step(PlanOp::Eq, plan_.evaluate(scalar.expr), value));
            check.values.push_back(value);
            plan_.bind(scalar.expr, value);
            plan_.bind(pipeline_[scalar.expr].operands[0], value);
        }
        fence_checks_.push_back(std::move(check));
        return fence;
    }

    /// Has a loop carry only what is read after it, with a halo for its turns. Reads are held inside that window. The
    /// wrong values at its edge spread by one reach in a turn, and so stay in the halo.
    void cut_loop(uint32_t number, const Reach& reach) {
        if (pipeline_.order.empty()) infer_regions(pipeline_);
        const graph::Loop loop = entry_.loops[number];
        std::set<StageId> versions;
        Box window;
        Box whole;
        for (const StageId result : loop.results) {
            if (pipeline_.stage(result).rank == 0 || !pipeline_.regions[result]) continue;
            whole = pipeline_.whole(result);
            widen_to_reads(window, result);
            versions.insert({result, pipeline_.stage(result).carried});
        }
        if (versions.empty()) return;
        window.resize(whole.size(), {pipeline_.number(0), pipeline_.number(-1)});
        for (size_t axis = 0; axis < whole.size(); ++axis) {
            const Sym halo = pipeline_.sym(loop.count) * reach[axis].value_or(0);
            const Sym low = max(min(window[axis].low - halo, whole[axis].high), whole[axis].low);
            const bool is_cut = reach[axis] && whole[axis].extent().number().value_or(INT64_MAX) > kLongestUncutAxis;
            window[axis] =
                is_cut ? add_fence({low, min(max(window[axis].high + halo, low), whole[axis].high)}) : whole[axis];
        }
        for (const StageId id : versions) pipeline_.stored_regions[id] = region_over(window);
        for (StageId id = *versions.begin(); id < entry_.stages.size(); ++id) {
            const Stage& stage = pipeline_.stage(id);
            if (stage.kind == StageKind::Update && id < loop.results[0] && versions.contains(stage.source))
                versions.insert(id);
            change_subscripts(id, [&](StageId target, size_t axis, Sym subscript) {
                const bool is_held = target != id && versions.contains(target) && window[axis] != whole[axis];
                return is_held ? min(max(subscript, window[axis].low), window[axis].high) : subscript;
            });
        }
    }

    void widen_to_reads(Box& needed, StageId result) {
        for (const StageId id : pipeline_.order) {
            Stage& stage = pipeline_.stage(id);
            if (is_in_place(stage) && stage.source == result) needed = hull(needed, pipeline_.region(id).box);
            for (const Access& access : accesses_of(pipeline_, stage)) {
                if (pipeline_[access.read].stage() == result)
                    needed = hull(needed, footprint(pipeline_, access, stage, pipeline_.region(id).box));
            }
        }
    }

    /// Where bounds inference would ask for a whole axis and sharper bounds are known, clamps the subscripts to those.
    /// That changes no value, and every later step then sees the narrow region with no more than its usual means.
    void fence_reads(StageId id) {
        if (pipeline_.order.empty()) infer_regions(pipeline_);
        if (!pipeline_.regions[id]) return;
        std::map<std::pair<StageId, size_t>, Bounds> fences;
        for (const auto& [place, bounds] : sharp_reads(pipeline_, plan_, id)) {
            fences[place] = add_fence(bounds);
        }
        if (fences.empty()) return;
        change_subscripts(id, [&](StageId target, size_t axis, Sym subscript) {
            const auto fence = fences.find({target, axis});
            return fence == fences.end() ? subscript : min(max(subscript, fence->second.low), fence->second.high);
        });
    }

    /// input[i] becomes piece[i - begin].
    void cut_inputs() {
        for (StageId id = 0; id < entry_.stages.size(); ++id) {
            Stage& stage = pipeline_.stage(id);
            if (stage.kind == StageKind::Input) stage.shape = shape_of(stage.parameter);
            change_subscripts(id, [&](StageId target, size_t axis, Sym subscript) {
                const Stage& read = pipeline_.stage(target);
                return read.kind == StageKind::Input ? subscript - origin_of(read.parameter)[axis] : subscript;
            });
        }
        pipeline_.algebra.stage_spans.clear();
    }

    Register at_most(Register a, Register b) { return plan_.step(PlanOp::Le, a, b); }
    Register both(Register a, Register b) { return plan_.step(PlanOp::And, a, b); }
    Register sum(Register a, Register b) { return plan_.step(PlanOp::Add, a, b); }

    Register clamp(Register value, int64_t low, int64_t high) {
        return plan_.step(PlanOp::Min, plan_.step(PlanOp::Max, value, plan_.constant(low)), plan_.constant(high));
    }

    std::string describe(const Axis& axis) const {
        return fmt::format("axis {} of '{}'", axis.number, entry_.parameters[axis.parameter].name);
    }

    bundle::Check check_whole(const Axis& axis) {
        const Register given = plan_.evaluate(axis.whole.expr);
        const Register wanted = plan_.evaluate(axis.size.expr);
        return {both(plan_.step(PlanOp::Eq, given, wanted), plan_.step(PlanOp::Eq, given, clamp(given, 0, INT32_MAX))),
                fmt::format("{} has the whole extent {{0}}, but must be {} = {{1}}, from 0 to 2147483647",
                            describe(axis), axis.text),
                {given, wanted}};
    }

    /// Where the part that is needed begins, and its extent.
    std::pair<Register, Register> need_of(const Axis& axis) {
        const Register zero = plan_.constant(0);
        if (!axis.is_cut()) return {zero, plan_.evaluate(axis.size.expr)};
        if (entry_.parameters[axis.parameter].role == Role::Output)
            return {plan_.evaluate(axis.begin.expr), plan_.evaluate(axis.extent.expr)};
        for (StageId id = 0; id < entry_.stages.size(); ++id) {
            const Stage& stage = pipeline_.stage(id);
            if (stage.kind != StageKind::Input || stage.parameter != axis.parameter || !pipeline_.regions[id]) continue;
            const Region& region = pipeline_.region(id);
            const Register is_needed = plan_.evaluate(all_hold(pipeline_, region.conditions));
            const auto if_needed = [&](Sym value) {
                return plan_.step(PlanOp::Select, is_needed, plan_.evaluate(value.expr), zero);
            };
            const Bounds& bounds = region.box[axis.number];
            return {if_needed(bounds.low + axis.begin), if_needed(max(bounds.extent(), pipeline_.number(0)))};
        }
        return {zero, zero};
    }

    bundle::Check check_piece(const Axis& axis) {
        const auto [first, count] = need_of(axis);
        const Register zero = plan_.constant(0);
        const Register begin = plan_.evaluate(axis.begin.expr);
        const Register extent = plan_.evaluate(axis.extent.expr);
        const Register whole = plan_.evaluate(axis.whole.expr);
        const Register end = sum(begin, extent);
        const Register is_inside = both(both(at_most(zero, begin), at_most(zero, extent)), at_most(end, whole));
        const Register covers =
            plan_.step(PlanOp::Or, at_most(count, zero), both(at_most(begin, first), at_most(sum(first, count), end)));
        const bool is_chosen = axis.is_cut() && entry_.parameters[axis.parameter].role == Role::Output;
        return {both(is_inside, covers),
                fmt::format("the region on {} is {{3}}..{{4}}, but must {}lie inside 0..{{5}}", describe(axis),
                            is_chosen ? "" : "cover {0}..{2} and "),
                {first, count, sum(first, count), begin, end, whole}};
    }

    Pipeline& pipeline_;
    graph::Entry& entry_;
    lower::PlanBuilder plan_;  ///< For the query. In it, a fence stands for the value that it should have.
    std::vector<Axis> axes_;
    std::vector<bundle::Check> fence_checks_;
};

}  // namespace

void cut(Pipeline& pipeline, const graph::Entry& whole) { const Cutter cutter(pipeline, whole); }

bundle::Entry make_entry(const Sources& sources, const graph::Entry& whole) {
    const std::unique_ptr<Pipeline> pipeline = normalise(whole, {});
    bundle::Entry made{whole.name + "/region", whole.version, Cutter(*pipeline, whole).family(sources)};
    take_dimensions_from_scalars(made.family.plan, whole);
    return made;
}

void take_dimensions_from_scalars(std::vector<bundle::PlanStep>& plan, const graph::Entry& whole) {
    for (bundle::PlanStep& step : plan) {
        if (step.op != PlanOp::Dimension) continue;
        const graph::Dimension& dimension = whole.dimensions[step.a];
        size_t scalar = whole.parameters.size() + dimension.axis;
        for (uint32_t i = 0; i < dimension.parameter; ++i) scalar += whole.parameters[i].shape.size();
        step = {PlanOp::Scalar, static_cast<uint32_t>(scalar)};
    }
}

}  // namespace weft::region
