#include "compiler/region/loop_reach.h"

#include <algorithm>
#include <map>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"

namespace weft::region {
namespace {

constexpr int64_t kFarthest = 1 << 12;

/// Every border but a wrap leads no further from an element than the index itself does.
graph::Entry without_near_borders(graph::Entry entry) {
    for (StageId id = 0; id < entry.stages.size(); ++id) {
        Stage& stage = entry.stages[id];
        stage.bounded = false;
        if (stage.kind != StageKind::Extend || stage.border == graph::Border::Wrap) continue;
        stage.kind = StageKind::Pure;
        for (uint32_t axis = 0; axis < stage.rank; ++axis)
            stage.variables.push_back(entry.exprs.variable("i", Type::I32));
        stage.value = entry.exprs.make({Op::Read, stage.type, stage.source, stage.variables});
    }
    return entry;
}

/// Returns what a turn needs of each stage before it, to make these parts of its results. Nothing if an update
/// scatters.
std::optional<std::map<StageId, Box>> follow_back(Pipeline& pipeline, const graph::Loop& loop, const Box& part) {
    std::map<StageId, Box> needed;
    for (const StageId result : loop.results) {
        if (pipeline.stage(result).rank > 0) needed[pipeline.stage(result).source] = part;
    }
    for (StageId id = loop.results[0]; id-- > pipeline.stage(loop.results.back()).carried + 1;) {
        Stage& stage = pipeline.stage(id);
        if (!pipeline.regions[id] || is_given(stage) || (stage.rank > 0 && !needed.contains(id))) continue;
        if (stage.kind != StageKind::Pure &&
            (stage.kind != StageKind::Update || stage.site != stage.variables || !stage.loops.empty()))
            return std::nullopt;
        const Box own = needed[id];
        if (stage.kind == StageKind::Update) needed[stage.source] = hull(needed[stage.source], own);
        for (const Access& access : accesses_of(pipeline, stage)) {
            Box& read = needed[pipeline[access.read].stage()];
            read = hull(read, footprint(pipeline, access, stage, own));
        }
    }
    return needed;
}

std::optional<Reach> reach_of(Pipeline& pipeline, const graph::Loop& loop) {
    if (loop.is_gated || loop.parent) return std::nullopt;
    std::vector<StageId> carried;
    for (const StageId result : loop.results) {
        if (pipeline.stage(result).rank > 0 && pipeline.regions[result])
            carried.push_back(pipeline.stage(result).carried);
    }
    if (carried.empty()) return Reach();
    const auto is_alike = [&](StageId id) { return pipeline.whole(id) == pipeline.whole(carried[0]); };
    if (!std::ranges::all_of(carried, is_alike)) return std::nullopt;
    Box point;
    for (size_t axis = 0; axis < pipeline.stage(carried[0]).rank; ++axis) {
        const Sym place = pipeline.algebra.variable("place", {0, INT32_MAX});
        point.push_back({place, place});
    }
    auto needed = follow_back(pipeline, loop, point);
    if (!needed) return std::nullopt;
    Reach reach(point.size(), 0);
    for (const StageId id : carried) {
        const Box& read = (*needed)[id];
        for (size_t axis = 0; axis < read.size(); ++axis) {
            const int64_t far = std::max(pipeline.algebra.upper_bound(point[axis].low - read[axis].low),
                                         pipeline.algebra.upper_bound(read[axis].high - point[axis].high));
            reach[axis] = reach[axis] && far <= kFarthest ? std::optional(std::max(*reach[axis], far)) : std::nullopt;
        }
    }
    return std::ranges::any_of(reach, [](const auto& far) { return far.has_value(); }) ? std::optional(reach)
                                                                                       : std::nullopt;
}

}  // namespace

std::optional<std::vector<Reach>> reaches_of_loops(const graph::Entry& entry) {
    const std::unique_ptr<Pipeline> pipeline = normalise(without_near_borders(entry), {});
    try {
        infer_regions(*pipeline);
    } catch (const Error&) {
        return std::nullopt;  // Only the border bounded some index.
    }
    std::vector<Reach> reaches;
    for (const graph::Loop& loop : std::vector(pipeline->entry.loops)) {
        const auto reach = loop.results.empty() ? Reach() : reach_of(*pipeline, loop);
        if (!reach) return std::nullopt;
        reaches.push_back(*reach);
    }
    return reaches;
}

}  // namespace weft::region
