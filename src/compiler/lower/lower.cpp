#include "compiler/lower/lower.h"

#include <fmt/core.h>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/lower/arrays.h"
#include "compiler/lower/groups.h"
#include "compiler/lower/loops.h"
#include "compiler/lower/products/products.h"
#include "compiler/lower/scans.h"
#include "compiler/lower/turns.h"
#include "compiler/schedule/turns.h"

namespace weft::lower {
namespace {

void guard_profile(Lowering& lowering, const ShapeProfile& profile) {
    PlanBuilder& plan = lowering.plan;
    for (const ShapeLimit& limit : profile) {
        const auto size = find_size(lowering.pipeline.entry, limit.name);
        if (!size) continue;
        const Register value = plan.evaluate(*size);
        const Register fits = plan.step(PlanOp::And, plan.step(PlanOp::Le, plan.constant(limit.low), value),
                                        plan.step(PlanOp::Le, value, plan.constant(limit.high)));
        const std::string wanted =
            limit.low == limit.high ? std::to_string(limit.low) : fmt::format("from {} to {}", limit.low, limit.high);
        lowering.variant.guards.push_back({fits, fmt::format("{} is {{0}}, not {}", limit.name, wanted), {value}});
    }
}

void lower_group(Lowering& lowering, const Group& group, const std::set<StageId>& roots) {
    Pipeline& pipeline = lowering.pipeline;
    if (all_hold(pipeline, pipeline.region(group.head.stage).conditions) == pipeline.algebra.boolean(false)) return;
    const Layout layout(pipeline, lowering.machine, group, roots);
    const StageId head = group.head.stage;
    if (is_compaction(pipeline, head)) return lower_compaction(lowering, group, layout);
    if (group.head.is_teamed() && group.earlier.empty() && pipeline.scan_parts.contains(head)) {
        if (const auto scan = as_scan(pipeline, head, layout.head))
            return lower_parted_scan(lowering, group, layout, *scan);
    }
    if (!lowering.machine.is_gpu) return lower_cpu_group(lowering, group, layout);
    if (group.head.is_product()) return lower_gpu_product(lowering, group, layout);
    const auto scatter = group.head.is_teamed() && can_scatter_atomically(pipeline, lowering.machine, head)
                             ? as_plain_scatter(pipeline, head, layout.head)
                             : std::nullopt;
    if (scatter && scatter->op) return lower_scatter(lowering, group, layout, *scatter);
    // Inlining may leave an update that changes nothing.
    if (layout.head.kind == StageKind::Update &&
        layout.head.value == pipeline.read(head, pipeline.syms(layout.head.site)))
        return;
    lower_gpu_group(lowering, group, layout);
}

void lower_steps(Lowering& lowering, StageId stepped, const Schedule& schedule,
                 const std::vector<KernelLoop>& kernel_loops, const std::unordered_map<StageId, const Group*>& groups,
                 const std::set<StageId>& roots) {
    Pipeline& pipeline = lowering.pipeline;
    std::vector<Group> steps;
    for (const StageId step : pipeline.stage(stepped).steps) steps.push_back(*groups.at(step));
    const auto lower_each = [&] {
        for (const Group& step : steps) lower_group(lowering, step, roots);
    };
    for (const KernelLoop& loop : kernel_loops) {
        if (loop.body.site.loop || loop.body.site.stepped != stepped) continue;
        steps.resize(steps.size() - loop.body.parts.size());  // Those that open a stretch.
        return repeat_stints(lowering, schedule, loop, lower_each);
    }
    if (turns_in_kernel(pipeline, lowering.machine, steps[0], Tiling(pipeline, lowering.machine, steps[0])))
        return lower_each();
    if (turns_in_one_task(pipeline, lowering.machine, steps)) return lower_cpu_turns(lowering, steps, roots);
    repeat_in_plan(lowering, stepped, lower_each);
}

}  // namespace

Lowered lower(Pipeline& pipeline, const Machine& machine, const Schedule& schedule, const Target& target,
              const ShapeProfile& profile, bool unchecked, bool small_indices) {
    const bool is_shader = target.kind == TargetKind::Vulkan || target.kind == TargetKind::WebGpu;
    Lowering lowering{pipeline, machine, is_shader || small_indices, unchecked, PlanBuilder(pipeline.entry)};
    guard_profile(lowering, profile);
    for (const auto& [margin, message] : pipeline.limits)
        lowering.variant.guards.push_back(
            {lowering.plan.evaluate(all_hold(pipeline, {-most_in_any_turn(pipeline, -margin)})), message});
    const std::set<StageId> roots = roots_of(pipeline, schedule);
    const std::vector<Band> bands = find_bands(pipeline, machine, schedule);
    const std::vector<KernelLoop> kernel_loops = find_kernel_loops(pipeline, machine, schedule);
    std::set<StageId> global = roots;
    for (const Band& band : bands) {
        for (const auto& [array, axis] : band.local) global.erase(array);
    }
    place_arrays(lowering, global);

    std::unordered_map<StageId, const Group*> groups;
    for (const Group& group : schedule.groups) groups[group.head.stage] = &group;
    std::unordered_map<StageId, const Band*> last_of_band;
    for (const Band& band : bands) {
        for (size_t i = 0; i < band.count; ++i) groups.erase(schedule.groups[band.first + i].head.stage);
        last_of_band[schedule.groups[band.first + band.count - 1].head.stage] = &band;
    }
    std::set<uint32_t> launched;
    const auto lower_stage = [&](StageId id) {
        const Stage& stage = pipeline.stage(id);
        if (groups.contains(id) && !pipeline.steps.contains(id)) lower_group(lowering, *groups[id], roots);
        if (last_of_band.contains(id)) lower_cpu_band(lowering, schedule, *last_of_band[id], roots);
        if (stage.kind == StageKind::Stepped && groups.contains(stage.steps[0]))
            lower_steps(lowering, id, schedule, kernel_loops, groups, roots);
        if (stage.kind == StageKind::Launched && launched.insert(stage.launch).second)
            lower_launch(lowering, pipeline.entry.launches[stage.launch]);
    };
    LoopLowerer loops(lowering, schedule, kernel_loops);
    for (const StageId id : pipeline.order) loops.pass(id, [&] { lower_stage(id); });
    share_scratch(lowering);
    lowering.variant.plan = std::move(lowering.plan.steps);
    return {std::move(lowering.kernels), std::move(lowering.variant), lowering.relied_on & target.features};
}

}  // namespace weft::lower
