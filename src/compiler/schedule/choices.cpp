#include "compiler/schedule/choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/bounds/accesses.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/siblings.h"

namespace weft {
namespace {

constexpr int kMostSlideRows = 64;

void adjust_loops(Pipeline& pipeline, const Choice& choice, Loops& loops) {
    const Loops& said = choice.values.head;
    const bool was_teamed = loops.is_teamed();
    const bool is_update = pipeline.stage(loops.stage).kind == StageKind::Update;
    // An update takes blocks or vectors, not both.
    const bool drops_vector = is_update && block_size(said) > 1;
    if (choice.says("vector") || said.is_teamed() || drops_vector || (choice.says("team") && was_teamed)) {
        loops.vector_axis = said.vector_axis;
        loops.lanes = said.lanes;
    }
    if (choice.says("block") || said.is_teamed() || (is_update && said.vector_axis)) loops.block = said.block;
    if (choice.says("run") || was_teamed != loops.is_teamed()) loops.run = said.run;
    if (choice.says("depth")) loops.depth = said.depth;
}

/// A member gets no more rows at once than a step of the group asks for.
void lengthen_step(Group& group, const Loops& member) {
    if (!group.slide_axis || member.block.size() != group.tile.size()) return;
    const int rows = std::lcm(group.slide_rows, member.block[*group.slide_axis]);
    if (rows <= kMostSlideRows) group.slide_rows = rows;
}

void fit_to_cpu(const Choice& choice, Group& group) {
    Loops& head = group.head;
    if (choice.says("slide")) {
        group.slide_axis = choice.values.slide_axis;
        group.slide_rows = choice.values.slide_rows;
        if (group.slide_axis && group.slide_axis == head.vector_axis && !choice.says("vector")) {
            head.vector_axis.reset();
            head.lanes = 1;
        }
        if (group.slide_axis && !choice.says("block"))
            head.block[*group.slide_axis] = std::gcd(head.block[*group.slide_axis], group.slide_rows);
    } else if (group.slide_axis == head.vector_axis) {
        group.slide_axis.reset();
        group.slide_rows = 1;
    } else if (group.slide_axis) {
        const int rows = std::lcm(group.slide_rows, head.block[*group.slide_axis]);
        group.slide_rows = rows <= kMostSlideRows ? rows : head.block[*group.slide_axis];
    }
    if (choice.says("tile")) return;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
        const int64_t unit = axis == group.slide_axis
                                 ? std::lcm(group.slide_rows, head.block[axis])
                                 : int64_t{head.block[axis]} * (axis == head.vector_axis ? head.lanes : 1);
        group.tile[axis] = (group.tile[axis] + unit - 1) / unit * unit;
    }
}

/// Scales a tile that gave `threads` threads a block each, to do the same for the group's.
void rescale_tile(Pipeline& pipeline, Group& group, int threads) {
    const auto blocks = [&](size_t axis) { return group.tile[axis] / group.head.block[axis]; };
    const Box& region = pipeline.region(group.head.stage).box;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
        for (; threads > group.threads && blocks(axis) > 0 && blocks(axis) % 2 == 0; threads /= 2)
            group.tile[axis] /= 2;
    }
    // A warp's worth along the row, then the outer axes, and the row again with what they cannot use.
    for (const int most : {32, group.threads}) {
        for (size_t i = 0; i < group.tile.size(); ++i) {
            const size_t axis = most == 32 ? group.tile.size() - 1 - i : i;
            const auto extent = static_cast<int64_t>(pipeline.estimate_points({region[axis]}));
            for (; threads < std::min(most, group.threads) && blocks(axis) > 0 && group.tile[axis] < extent;
                 threads *= 2)
                group.tile[axis] *= 2;
        }
    }
}

void fit_to_gpu(Pipeline& pipeline, const Machine& machine, const Choice& choice, const Group& before, Group& group) {
    Loops& head = group.head;
    if (choice.says("threads") || choice.values.head.is_teamed()) {
        group.threads = choice.values.threads;
    } else if (choice.says("tile") && !head.is_teamed() && !head.is_product()) {
        double blocks = 1;
        for (size_t axis = 0; axis < group.tile.size(); ++axis) {
            if (!is_free(pipeline.stage(head.stage), axis)) continue;
            const double whole = pipeline.estimate_points({pipeline.region(head.stage).box[axis]});
            blocks *= (group.tile[axis] > 0 ? static_cast<double>(group.tile[axis]) : whole) / head.block[axis];
        }
        group.threads = std::min(power_at_least(blocks), machine.threads);
    }
    const bool says_both = choice.says("team") && choice.says("threads");
    if (head.is_teamed() && group.threads > 1 && !says_both) head.lanes = group.threads;
    if (choice.says("tile") || (head.is_product() && !head.is_teamed() && block_size(head) == 1)) return;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
        const int64_t blocks = before.tile[axis] / before.head.block[axis];
        group.tile[axis] = (head.is_teamed() ? std::min<int64_t>(blocks, 1) : blocks) * head.block[axis];
    }
    if (!head.is_teamed()) rescale_tile(pipeline, group, before.head.is_teamed() ? 1 : before.threads);
}

}  // namespace

const Choice* Choices::find_local(StageId head, StageId id) const {
    for (const StageId group : {head, kEveryGroup}) {
        if (const auto found = local.find({group, id}); found != local.end()) return &found->second;
    }
    return nullptr;
}

bool Choices::says_depth(StageId head, StageId id) const {
    const Choice* choice = stored.contains(id) ? &stored.at(id) : find_local(head, id);
    return choice != nullptr && choice->says("depth");
}

bool Choices::touches(const Group& group) const {
    return stored.contains(group.head.stage) || std::ranges::any_of(group.members, [&](const Loops& member) {
               return find_local(group.head.stage, member.stage) != nullptr;
           });
}

bool Choices::is_guest(StageId id) const { return stored.contains(id) && stored.at(id).place != Choice::Place::Whole; }

void Choices::adjust(Pipeline& pipeline, const Machine& machine, Group& group) const {
    for (Loops& member : group.members) {
        adjust_member(pipeline, group, member);
        const Choice* choice = find_local(group.head.stage, member.stage);
        if (choice != nullptr && choice->says("block")) lengthen_step(group, member);
    }
    if (const auto found = stored.find(group.head.stage); found != stored.end()) {
        const Choice& choice = found->second;
        const Group before = group;
        adjust_loops(pipeline, choice, group.head);
        if (choice.says("tile")) group.tile = choice.values.tile;
        for (size_t axis = 0; choice.says("tile") && !choice.says("block") && axis < group.tile.size(); ++axis)
            group.head.block[axis] = static_cast<int>(std::gcd(group.tile[axis], int64_t{group.head.block[axis]}));
        machine.is_gpu ? fit_to_gpu(pipeline, machine, choice, before, group) : fit_to_cpu(choice, group);
        group.fused_axis = choice.values.fused_axis;
        if (const auto axis = group.fused_axis) {
            group.tile[*axis] = choice.values.tile[*axis];
            if (!choice.says("block"))
                group.head.block[*axis] =
                    static_cast<int>(std::gcd(group.tile[*axis], int64_t{group.head.block[*axis]}));
        }
    }
}

void Choices::adjust_member(Pipeline& pipeline, const Group& group, Loops& member) const {
    const Choice* choice = find_local(group.head.stage, member.stage);
    if (choice != nullptr) adjust_loops(pipeline, *choice, member);
}

void Choices::join_firsts(Schedule& schedule) const {
    const auto group_of = [&](StageId id) {
        return std::find_if(schedule.groups.begin(), schedule.groups.end(),
                            [&](const Group& group) { return group.head.stage == id; });
    };
    for (const auto& [head, versions] : earlier) {
        for (const StageId version : versions) {
            group_of(head)->earlier.push_back(group_of(version)->head);
            schedule.groups.erase(group_of(version));
        }
    }
}

void Choices::join_siblings(Pipeline& pipeline, Schedule& schedule) const {
    for (const auto& [head, stages] : siblings) {
        std::vector<StageId> latest_first = stages;
        std::ranges::sort(latest_first, std::greater(),
                          [&](StageId id) { return std::ranges::find(pipeline.order, id); });
        for (const StageId id : latest_first) {
            const auto has_it = [&](const Group& group) { return std::ranges::count(group.siblings, id) > 0; };
            if (pipeline.riders.contains(id) && std::ranges::any_of(schedule.groups, has_it)) continue;
            if (const char* problem = sibling_problem(pipeline, schedule, head, id)) {
                throw Error{fmt::format("'{}' cannot be stored with '{}': {}", pipeline.stage(id).name,
                                        pipeline.stage(head).name, problem),
                            stored.at(id).location};
            }
            make_sibling(schedule, head, id);
        }
    }
}

Error too_much_inlining(Pipeline& pipeline, StageId id, Location location) {
    return {
        fmt::format("inlining '{}' here makes the code of one element too large to compile", pipeline.stage(id).name),
        location, "'keep' or 'compute' it, or one of the stages that read it"};
}

std::set<StageId> stages_behind(Pipeline& pipeline, StageId reader, const std::set<StageId>& roots) {
    std::set<StageId> found;
    for (std::vector<StageId> pending = {reader}; !pending.empty();) {
        const StageId id = pending.back();
        pending.pop_back();
        for (const Access& access : accesses_of(pipeline, pipeline.stage(id))) {
            const StageId read = pipeline[access.read].stage();
            const bool is_open = pipeline.stage(read).kind == StageKind::Pure && !roots.contains(read);
            if (found.insert(read).second && is_open) pending.push_back(read);
        }
    }
    return found;
}

}  // namespace weft
