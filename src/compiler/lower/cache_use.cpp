#include "compiler/lower/cache_use.h"

#include "compiler/analysis/interior.h"

#include <algorithm>
#include <set>

#include "compiler/schedule/tiles.h"

namespace weft::lower {
namespace {

/// 0 unless the stage is in global memory.
double bytes_in(Lowering& lowering, StageId id) {
    Pipeline& pipeline = lowering.pipeline;
    if (!lowering.arrays.contains(pipeline.owner_of(id))) return 0;
    return pipeline.estimate_points(pipeline.region(id).box) * bytes_of(pipeline.stage(id).type);
}

/// Of the global arrays that the group reads and writes, each counted once.
double bytes_moved(Lowering& lowering, const Group& group, const Layout& layout) {
    Pipeline& pipeline = lowering.pipeline;
    ExprList values = {layout.head.value};
    for (const Kept& kept : layout.members) values.push_back(kept.value);
    std::set<StageId> stages = {group.head.stage};
    for (const Access& access : accesses_in(pipeline, values)) stages.insert(pipeline[access.read].stage());
    double bytes = 0;
    for (const StageId id : stages) bytes += bytes_in(lowering, id);
    return bytes;
}

}  // namespace

TileOrder choose_tile_order(Lowering& lowering, const Group& group, const Layout& layout) {
    const auto has_border = [&](StageId id, Expr value) { return middle_of(lowering.pipeline, id, value) != value; };
    TileOrder order;
    order.borders_first =
        layout.head.kind == StageKind::Pure &&
        (has_border(group.head.stage, layout.head.value) || std::ranges::any_of(layout.members, [&](const Kept& kept) {
             return has_border(kept.loops.stage, kept.value);
         }));
    if (count_tiles(lowering.pipeline, group) < lowering.machine.busy_tiles) return order;
    order.backwards = lowering.went_forwards;
    lowering.went_forwards = !order.backwards;
    return order;
}

uint32_t choose_residency(Lowering& lowering, const Group& group, const Layout& layout) {
    constexpr double kManyBytes = 176;
    constexpr int64_t kMostReads = 200;  // More would not fit in the registers that are left.
    Pipeline& pipeline = lowering.pipeline;
    const Stage& head = layout.head;
    if (head.kind != StageKind::Pure || !outer_reductions(pipeline, {head.value}).empty() ||
        bytes_moved(lowering, group, layout) < kManyBytes * count_tiles(pipeline, group) * group.threads)
        return 0;
    const Expr middle = middle_of(pipeline, group.head.stage, head.value);
    const Work work = measure_block(pipeline, lowering.machine, group.head.stage, middle, group.head.block);
    if (work.reads > kMostReads || work.widest_bytes > 4) return 0;
    // Loads that wait for other loads need more threads to hide behind.
    return std::min((work.gathers > 0 ? 1024 : 512) / group.threads, 16);
}

}  // namespace weft::lower
