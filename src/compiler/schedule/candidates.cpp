#include "compiler/schedule/candidates.h"

#include <algorithm>
#include <utility>

#include "compiler/schedule/choices.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/turns.h"

namespace weft {
namespace {

constexpr int kMostLanes = 64;
constexpr int kWarp = 32;
constexpr int kLongestBlock = 16;
constexpr int kLargestBlock = 32;
constexpr int kLongestRun = 64;
constexpr int kDeepestStep = 1024;

/// Halved and doubled, within `low..=high`.
std::vector<int> around(int64_t value, int64_t low, int64_t high) {
    std::vector<int> values;
    if (value / 2 >= low) values.push_back(static_cast<int>(value / 2));
    if (value * 2 <= high) values.push_back(static_cast<int>(value * 2));
    return values;
}

int64_t extent_of(Pipeline& pipeline, StageId id, size_t axis) {
    return pipeline.estimate(pipeline.region(id).box[axis].extent());
}

/// The free axes that hold more than one element.
std::vector<size_t> open_axes(Pipeline& pipeline, StageId id) {
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < pipeline.stage(id).rank; ++axis) {
        if (is_free(pipeline.stage(id), axis) && extent_of(pipeline, id, axis) > 1) axes.push_back(axis);
    }
    return axes;
}

void add_cpu_tilings(Pipeline& pipeline, const Group& group, std::vector<Group>& found) {
    const Loops& head = group.head;
    for (const size_t axis : open_axes(pipeline, head.stage)) {
        const int64_t extent = extent_of(pipeline, head.stage, axis);
        const int64_t now = group.tile[axis] == 0 ? extent : std::min(group.tile[axis], extent);
        const bool slides = axis == group.slide_axis;
        const int64_t unit = std::max(slides ? group.slide_rows / head.block[axis] : 1, 1) * int64_t{head.block[axis]} *
                             (axis == head.vector_axis ? head.lanes : 1);
        for (const int64_t wanted : {now / 8, now / 2, now * 2, now * 8}) {
            const int64_t size = (std::clamp<int64_t>(wanted, 1, extent) + unit - 1) / unit * unit;
            if (std::min(size, extent) != now) found.emplace_back(group).tile[axis] = size;
        }
        if (group.members.empty()) continue;
        if (!group.slide_axis && axis != head.vector_axis) {
            found.emplace_back(group).slide_axis = axis;
            found.back().slide_rows = head.block[axis];
        }
        if (!slides) continue;
        found.emplace_back(group).slide_axis.reset();
        for (const int rows : around(group.slide_rows, 1, kLongestBlock)) found.emplace_back(group).slide_rows = rows;
    }
}

void add_gpu_tilings(Pipeline& pipeline, const Machine& machine, const Group& group, std::vector<Group>& found) {
    const StageId id = group.head.stage;
    const std::vector<size_t> axes = open_axes(pipeline, id);
    const auto add = [&](const Group& other) {
        const auto fits = [&](size_t axis) {
            return other.tile[axis] % other.head.block[axis] == 0 && other.head.block[axis] <= kLongestBlock &&
                   (other.tile[axis] <= group.tile[axis] || other.tile[axis] < 2 * extent_of(pipeline, id, axis));
        };
        if (other.threads >= std::min(kWarp, group.threads) && other.threads <= std::max(machine.most_threads, 1024) &&
            std::ranges::all_of(axes, fits))
            found.push_back(other);
    };
    const auto scale = [](auto& value, bool up) { value = up ? value * 2 : (value + 1) / 2; };
    for (const bool up : {false, true}) {
        Group restaffed = group;
        scale(restaffed.threads, up);
        add(restaffed);
        for (const size_t axis : axes) {
            if (group.tile[axis] == 0 || (!up && group.tile[axis] == 1)) continue;
            Group resized = group;
            scale(resized.tile[axis], up);
            add(resized);
            restaffed.tile = resized.tile;
            add(restaffed);
            for (const size_t other : axes) {
                Group traded = resized;
                scale(traded.tile[other], false);
                if (up && other != axis && group.tile[other] > 1) add(traded);
            }
            const bool takes_blocks = pipeline.stage(id).kind == StageKind::Pure && !group.head.is_product();
            if (!takes_blocks || (!up && group.head.block[axis] == 1)) continue;
            if (!up && group.head.block[axis] > 2) {
                Group single = group;
                single.tile[axis] /= std::exchange(single.head.block[axis], 1);
                add(single);
            }
            scale(resized.head.block[axis], up);
            add(resized);
            resized.tile = group.tile;
            scale(resized.threads, !up);
            add(resized);
        }
    }
}

}  // namespace

std::vector<Loops> loops_near(Pipeline& pipeline, const Machine& machine, const Loops& loops, const Stage& stage) {
    std::vector<Loops> found;
    const bool is_update = stage.kind == StageKind::Update;
    for (const int depth : loops.is_product() ? around(loops.depth, 2, kDeepestStep) : std::vector<int>())
        found.emplace_back(loops).depth = depth;
    for (const int run :
         loops.is_teamed() || !stage.loops.empty() ? around(loops.run, 1, kLongestRun) : std::vector<int>())
        found.emplace_back(loops).run = run;
    if (loops.lanes > 1) {
        for (const int lanes : machine.is_gpu ? around(loops.lanes, kWarp, 1024) : around(loops.lanes, 2, kMostLanes))
            found.emplace_back(loops).lanes = lanes;
    }
    if (machine.is_gpu ? is_update || loops.is_product() : is_update && loops.lanes > 1) return found;

    const ExprList reductions = outer_reductions(pipeline, {stage.value});
    for (const size_t axis : open_axes(pipeline, loops.stage)) {
        if (axis == loops.vector_axis || has_own_ranges(pipeline, stage, reductions, axis)) continue;
        const int now = loops.block[axis];
        const int64_t longest = std::min(kLongestBlock, kLargestBlock * now / block_size(loops));
        std::vector<int> sizes = around(now, 1, std::min(longest, extent_of(pipeline, loops.stage, axis)));
        const int64_t whole = pipeline.region(loops.stage).box[axis].extent().number().value_or(INT64_MAX);
        if (whole <= longest && whole != now && whole != int64_t{2} * now) sizes.push_back(static_cast<int>(whole));
        if (now > 3) sizes.push_back(1);
        for (const int size : sizes) found.emplace_back(loops).block[axis] = size;
    }
    return found;
}

std::vector<Loops> other_forms(Pipeline& pipeline, const Machine& machine, const Loops& loops, const Stage& stage) {
    const Loops plain{loops.stage, std::vector<int>(stage.rank, 1)};
    const int lanes = machine.is_gpu ? 4 * kWarp : std::max(machine.vector_bytes / 4, 4);
    std::vector<Loops> found;
    const bool has_terms = stage.kind == StageKind::Update
                               ? machine.is_gpu && !stage.loops.empty()
                               : !outer_reductions(pipeline, {stage.value}).empty() && can_team(pipeline, stage.value);
    if (has_terms && !loops.is_teamed()) found.emplace_back(plain).lanes = lanes;
    if (machine.is_gpu && loops.is_teamed()) found.push_back(plain);
    for (const size_t axis : machine.is_gpu ? std::vector<size_t>() : open_axes(pipeline, loops.stage)) {
        const auto extent = static_cast<double>(extent_of(pipeline, loops.stage, axis));
        if (axis == loops.vector_axis || extent < lanes / 2.0) continue;
        Loops& moved = found.emplace_back(plain);
        moved.vector_axis = axis;
        moved.lanes = std::min(lanes, power_at_least(extent));
    }
    return found;
}

std::vector<Group> tilings_near(Pipeline& pipeline, const Machine& machine, const Group& group) {
    std::vector<Group> found;
    if (!machine.is_gpu) add_cpu_tilings(pipeline, group, found);
    if (machine.is_gpu && !group.head.is_teamed()) add_gpu_tilings(pipeline, machine, group, found);
    return found;
}

std::vector<std::pair<StageId, Placement>> placements_near(Pipeline& pipeline, const Machine& machine,
                                                           const Group& group, const std::set<StageId>& roots,
                                                           const std::vector<bool>& forced) {
    std::vector<std::pair<StageId, Placement>> found;
    std::vector<StageId> stored = group.siblings;
    stored.push_back(group.head.stage);
    std::set<StageId> behind;
    for (const StageId id : stored) {
        behind.merge(stages_behind(pipeline, id, roots));
        if (forced[id] || pipeline.stage(id).kind != StageKind::Pure) continue;
        found.insert(found.end(), {{id, Placement::Kept}, {id, Placement::Inlined}});
    }
    for (const StageId id : behind) {
        if (roots.contains(id)) continue;
        found.emplace_back(id, Placement::Stored);
        if (std::ranges::count(group.members, id, &Loops::stage) > 0) {
            found.emplace_back(id, Placement::Inlined);
        } else if (can_keep_stages(pipeline, machine, group.head.stage)) {
            found.emplace_back(id, Placement::Kept);
        }
    }
    return found;
}

}  // namespace weft
