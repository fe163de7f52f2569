#include "compiler/schedule/turns.h"

#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft {
namespace {

/// Of one turn, in units of one operation of one lane or thread.
struct TurnCosts {
    double in_kernel = 0;
    double in_plan = 0;
};

/// `lines` is the number of values of the update's free variables, and `work` the cost of a turn for one of them.
TurnCosts price_turn(const Machine& machine, double lines, double work) {
    if (!machine.is_gpu) {
        const double tasks = std::clamp(lines * work / machine.least_task_cost, 1.0, machine.busy_tiles);
        return {lines * work / std::min(lines, machine.busy_tiles),
                machine.dispatch_cost + lines * work / std::max(tasks, std::min(lines, machine.busy_tiles))};
    }
    // A group has one multiprocessor, and the machine runs about half of `busy_tiles` of them.
    const double units = machine.busy_tiles / 2;
    return {work * std::max(lines, units) + machine.dispatch_cost / 4, lines * work + machine.dispatch_cost};
}

/// Most of a light turn goes on its bounds and addresses. Where lines are plenty, a GPU's thread shares those among a
/// few.
void share_turns_among_lines(Pipeline& pipeline, const Machine& machine, Loops& loops, double lines) {
    constexpr int kLines = 8;
    constexpr double kLeastWaves = 4;
    constexpr double kMostCost = 60;
    const Stage& stepped = pipeline.stage(pipeline.steps.at(loops.stage).stepped);
    if (lines < kLines * kLeastWaves * machine.busy_tiles ||
        measure_work(pipeline, machine, loops.stage, pipeline.stage(loops.stage).value).cost > kMostCost)
        return;
    for (size_t axis = stepped.rank - 1; axis-- > 0;) {
        if (!is_free(stepped, axis) || pipeline.estimate_points({pipeline.region(loops.stage).box[axis]}) < 8 * kLines)
            continue;
        loops.block[axis] = kLines;
        return;
    }
}

}  // namespace

bool turns_in_kernel(Pipeline& pipeline, const Machine& machine, const Group& group, const Tiling& tiling) {
    const auto step = pipeline.steps.find(group.head.stage);
    if (step == pipeline.steps.end() || (machine.is_gpu && group.head.is_product())) return false;
    const Stage& stepped = pipeline.stage(step->second.stepped);
    for (size_t axis = 0; axis < stepped.rank; ++axis) {
        if (tiling.axes[axis].index && !is_free(stepped, axis)) return false;
    }
    return stepped.steps.size() == 1;
}

bool turns_in_one_task(Pipeline& pipeline, const Machine& machine, std::span<const Group> groups) {
    const auto is_cut = [&](const Group& group) {
        return std::ranges::any_of(Tiling(pipeline, machine, group).axes,
                                   [](const Tiling::Axis& axis) { return axis.index.has_value(); });
    };
    return !machine.is_gpu && groups.size() > 1 &&
           (!can_turn_in_plan(pipeline, pipeline.steps.at(groups[0].head.stage).stepped) ||
            std::ranges::none_of(groups, is_cut));
}

void tile_for_turns(Pipeline& pipeline, const Machine& machine, Group& group) {
    const StageId id = group.head.stage;
    if (!pipeline.steps.contains(id) || (machine.is_gpu && group.head.is_product())) return;
    const StageId stepped_id = pipeline.steps.at(id).stepped;
    const Stage& stepped = pipeline.stage(stepped_id);
    if (stepped.steps.size() > 1 || stepped.loops.empty()) return;

    const Box& box = pipeline.region(id).box;
    double lines = 1;
    double blocks = 1;
    double points = 1;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        const double extent = pipeline.estimate_points({box[axis]});
        (is_free(stepped, axis) ? lines : blocks) *= std::ceil(extent / group.head.block[axis]);
        points *= extent;
    }
    const double cost = measure_work(pipeline, machine, id, pipeline.stage(id).value).cost + machine.local_store_cost;
    // A GPU's warp takes neighbouring lines where those lie side by side in memory.
    const auto row = row_axis(pipeline, id);
    const bool has_lines_in_row = machine.is_gpu && !group.head.is_teamed() && row && is_free(stepped, *row);
    const int width = has_lines_in_row ? std::min(power_at_least(pipeline.estimate_points({box[*row]})), 32) : 1;
    lines = std::max(lines * (has_lines_in_row ? group.head.block[*row] : 1) / width, 1.0);
    TurnCosts costs = price_turn(machine, lines, points * cost / lines);
    // A GPU's team takes its blocks one after the other, with barriers for each.
    if (machine.is_gpu && group.head.is_teamed()) costs.in_kernel += (blocks - 1) * machine.dispatch_cost / 4;
    // The narrow tiles below would repeat the halos of what they keep.
    if ((costs.in_plan < costs.in_kernel || !group.members.empty()) && can_turn_in_plan(pipeline, stepped_id)) return;

    // A turn waits for its slowest thread, so each takes as little as it can.
    if (machine.is_gpu && !group.head.is_teamed()) {
        std::ranges::fill(group.head.block, 1);
        lines = 1;
        for (size_t axis = 0; axis < box.size(); ++axis)
            lines *= is_free(stepped, axis) ? pipeline.estimate_points({box[axis]}) : 1;
        lines = std::max(lines / width, 1.0);
        blocks = points / lines;
        if (width == 1 && blocks <= machine.threads) share_turns_among_lines(pipeline, machine, group.head, lines);
    }
    group.slide_axis.reset();
    group.slide_rows = 1;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        const bool is_in_lanes = axis == group.head.vector_axis;
        group.tile[axis] = is_free(stepped, axis) ? int64_t{group.head.block[axis]} * (is_in_lanes   ? group.head.lanes
                                                                                       : axis == row ? width
                                                                                                     : 1)
                                                  : 0;
    }
    if (machine.is_gpu && !group.head.is_teamed())
        group.threads =
            std::clamp(power_at_least(blocks), 32, lines < machine.busy_tiles ? machine.most_threads : machine.threads);
}

bool can_keep_stages(Pipeline& pipeline, const Machine& machine, StageId head) {
    if (!machine.is_gpu) return !pipeline.scan_parts.contains(head);
    return pipeline.stage(head).kind == StageKind::Pure && !pipeline.steps.contains(head);
}

}  // namespace weft
