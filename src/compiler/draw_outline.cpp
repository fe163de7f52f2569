#include "compiler/draw_outline.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/scan.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/index/describe.h"
#include "compiler/list_changes.h"
#include "compiler/lower/blocks.h"
#include "compiler/schedule/bands.h"
#include "compiler/schedule/choices.h"
#include "compiler/schedule/cost.h"
#include "compiler/schedule/kernel_loops.h"
#include "compiler/schedule/placement.h"
#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

/// Counts arithmetic on values. Loads, casts and subscripts are free, and a CPU's narrow lanes cost less.
struct OperationCounter {
    Pipeline& pipeline;
    const Machine& machine;
    StageId stage;
    std::unordered_set<Expr> seen;

    double count(Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.operands.empty() || node.op == Op::Read || node.type == Type::Index || !seen.insert(expr).second)
            return 0;
        const double own = node.op == Op::Cast || node.op == Op::Tuple ? 0
                           : machine.is_gpu                            ? 1
                                                                       : bytes_of(node.type) / 4.0;
        if (node.op == Op::Reduce)
            return estimate_trips(pipeline, stage, node.ranges()) * (own + count(node.operands[0]));
        double total = own;
        for (const Expr operand : node.operands) total += count(operand);
        return total;
    }
};

class Drawer {
  public:
    Drawer(Pipeline& pipeline, const Machine& machine, const StageNames& names, const Schedule& schedule)
        : pipeline_(pipeline),
          machine_(machine),
          names_(names),
          schedule_(schedule),
          roots_(roots_of(pipeline, schedule)),
          forced_(forced_roots(pipeline)),
          model_(pipeline, machine) {}

    Outline draw() {
        for (const StageId id : pipeline_.order) places_.emplace(id, places_.size());
        outline_.compute_units = machine_.compute_units;
        std::set<uint32_t> launched;
        for (const StageId id : pipeline_.order) outline_.stages.push_back(draw_stage(id));
        for (const StageId id : pipeline_.order) {
            for (size_t i = 0; i < schedule_.groups.size(); ++i) {
                if (schedule_.groups[i].head.stage == id) outline_.dispatches.push_back(draw_group(i));
            }
            const Stage& stage = pipeline_.stage(id);
            if (stage.kind == StageKind::Launched && launched.insert(stage.launch).second)
                outline_.dispatches.push_back(draw_launch(pipeline_.entry.launches[stage.launch]));
        }
        for (const Band& band : find_bands(pipeline_, machine_, schedule_)) {
            for (Outline::Dispatch& dispatch : outline_.dispatches)
                dispatch.shares_next |= dispatch.line >= band.first && dispatch.line < band.first + band.count - 1;
            for (const auto& [id, place] : places_)
                outline_.stages[place].is_stored &= !band.local.contains(pipeline_.owner_of(id));
        }
        for (const KernelLoop& loop : find_kernel_loops(pipeline_, machine_, schedule_)) mark_kernel_loop(loop);
        return std::move(outline_);
    }

  private:
    void mark_kernel_loop(const KernelLoop& loop) {
        const std::vector<LoopBody::Part>& parts = loop.body.parts;
        for (Outline::Dispatch& dispatch : outline_.dispatches) {
            if (dispatch.line < parts.front().group || dispatch.line > parts.back().group) continue;
            dispatch.shares_next = dispatch.line != parts.back().group;
            dispatch.starting_ms /= static_cast<double>(loop.stint * std::ssize(parts));
        }
    }

    double bytes_in(StageId id) const { return outline_.stages[places_.at(id)].bytes; }

    std::set<StageId> sources_of(StageId id) {
        Stage& stage = pipeline_.stage(id);
        std::set<StageId> sources;
        for (const Access& access : accesses_of(pipeline_, stage)) sources.insert(pipeline_[access.read].stage());
        if (is_in_place(stage)) sources.insert(stage.source);
        sources.insert(stage.steps.begin(), stage.steps.end());
        if (const auto step = pipeline_.steps.find(id);
            step != pipeline_.steps.end() && sources.erase(step->second.stepped) > 0)
            sources.insert(pipeline_.stage(step->second.stepped).source);
        if (stage.kind == StageKind::Launched) {
            for (const graph::Binding& binding : pipeline_.entry.launches[stage.launch].bindings) {
                if (binding.before) sources.insert(*binding.before);
            }
        }
        std::erase_if(sources, [&](StageId source) { return source == id || !places_.contains(source); });
        return sources;
    }

    Outline::Stage draw_stage(StageId id) {
        const Stage& stage = pipeline_.stage(id);
        const Box& box = pipeline_.region(id).box;
        const bool is_defined = !names_[id].empty();
        Outline::Stage drawn{is_defined ? names_[id] : stage.name, stage.kind, stage.type, stage.location};
        for (size_t axis = 0; axis < box.size(); ++axis) {
            drawn.axes.push_back({is_defined ? axis_name(pipeline_, id, axis) : std::to_string(axis),
                                  index::describe(pipeline_.entry, box[axis].low) + ".." +
                                      index::describe(pipeline_.entry, box[axis].high + 1),
                                  std::max<int64_t>(pipeline_.estimate(box[axis].extent()), 0),
                                  is_defined && is_free(stage, axis)});
        }
        for (const StageId source : sources_of(id)) drawn.reads.push_back(places_.at(source));
        drawn.is_argument = pipeline_.homes.contains(pipeline_.owner_of(id));
        drawn.is_stored = roots_.contains(id);
        drawn.must_be_stored = forced_[id] || stage.kind != StageKind::Pure;
        drawn.has_loops = is_defined && !(stage.loops.empty() && outer_reductions(pipeline_, {stage.value}).empty());
        drawn.bytes = pipeline_.estimate_points(box) * bytes_of(stage.type);
        return drawn;
    }

    double steps_of(StageId id) {
        return estimate_free_points(pipeline_, id) * estimate_trips(pipeline_, id, pipeline_.stage(id).loops) *
               estimate_turns(pipeline_, id);
    }

    double operations_of(StageId id, Expr value) {
        return steps_of(id) * OperationCounter{pipeline_, machine_, id}.count(value);
    }

    Outline::Dispatch draw_group(size_t line) {
        const Group& group = schedule_.groups[line];
        const Layout layout(pipeline_, machine_, group, roots_);
        Outline::Dispatch drawn{.label = lower::label_of(pipeline_, group), .line = line};
        const std::vector<std::pair<StageId, Stage>> computed = computed_stages(pipeline_, group, layout);
        std::set<StageId> behind;
        const auto add_stored = [&](StageId id) {
            drawn.stored.push_back(places_.at(id));
            behind.merge(stages_behind(pipeline_, id, roots_));
        };
        std::ranges::for_each(group.siblings, add_stored);
        for (const Loops& version : group.earlier) add_stored(version.stage);
        add_stored(group.head.stage);
        for (const Kept& kept : layout.members) {
            drawn.kept.push_back(draw_kept(kept));
            behind.erase(kept.loops.stage);
        }
        // Each inlined stage once over its region, unless its readers sample it more thinly than that.
        double once = 0;
        double expanded = 0;
        for (const StageId id : behind) {
            if (roots_.contains(id)) continue;
            drawn.inlined.push_back(places_.at(id));
            once += operations_of(id, pipeline_.stage(id).value);
        }
        for (const auto& [id, stage] : computed) {
            once += operations_of(id, pipeline_.stage(id).value);
            expanded += operations_of(id, stage.value);
        }
        drawn.operations = std::min(once, expanded);
        for (const auto& [id, bytes] : traffic_of(pipeline_, group, layout, roots_)) drawn.bytes += bytes;
        add_price(drawn, model_.price(group, layout, roots_));
        for (Outline::Change& change : list_changes(pipeline_, machine_, names_, group, layout, roots_, forced_)) {
            change.dispatch = outline_.dispatches.size();
            outline_.changes.push_back(std::move(change));
        }
        if (is_serial(group)) drawn.why_serial = describe_dependence(pipeline_, group.head.stage);
        return drawn;
    }

    /// Whether a long update has one lane of one thread.
    bool is_serial(const Group& group) {
        constexpr double kLeastSteps = 10000;
        const StageId id = group.head.stage;
        return pipeline_.stage(id).kind == StageKind::Update && group.head.lanes == 1 &&
               estimate_free_points(pipeline_, id) == 1 && steps_of(id) >= kLeastSteps && !is_compaction(pipeline_, id);
    }

    Outline::Kept draw_kept(const Kept& kept) {
        Outline::Kept drawn{.stage = places_.at(kept.loops.stage), .is_ring = kept.ring.has_value()};
        drawn.bytes = bytes_of(pipeline_.stage(kept.loops.stage).type);
        for (const Sym extent : kept.extents) {
            drawn.extents.push_back(pipeline_.estimate(extent));
            drawn.bytes *= static_cast<double>(drawn.extents.back());
        }
        return drawn;
    }

    void add_price(Outline::Dispatch& drawn, const Price& price) const {
        constexpr double kNanosecondsPerMs = 1e6;
        drawn.usage = price.usage;
        drawn.busy_units = price.busy_units;
        drawn.starting_ms = price.starting_nanoseconds(machine_) / kNanosecondsPerMs;
        drawn.shared_ms = price.nanoseconds(machine_, 1) / kNanosecondsPerMs - drawn.starting_ms;
    }

    Outline::Dispatch draw_launch(const graph::Launch& launch) {
        Outline::Dispatch drawn{.label = launch.kernel.label};
        for (const graph::Binding& binding : launch.bindings) {
            if (binding.after && places_.contains(*binding.after)) drawn.stored.push_back(places_.at(*binding.after));
            if (binding.before && places_.contains(*binding.before)) drawn.bytes += bytes_in(*binding.before);
        }
        return drawn;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const StageNames& names_;
    const Schedule& schedule_;
    std::set<StageId> roots_;
    std::vector<bool> forced_;
    CostModel model_;
    std::map<StageId, size_t> places_;
    Outline outline_;
};

}  // namespace

Outline draw_outline(Pipeline& pipeline, const Machine& machine, const StageNames& names, const Schedule& schedule) {
    return Drawer(pipeline, machine, names, schedule).draw();
}

}  // namespace weft
