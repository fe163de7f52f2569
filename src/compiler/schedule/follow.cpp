// Turns a block into a schedule, and refuses one that lowering or the target could not carry out.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/recurrence.h"
#include "compiler/analysis/scan.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/placement.h"
#include "compiler/schedule/product_shapes.h"
#include "compiler/schedule/read_choices.h"
#include "compiler/schedule/scheduler.h"
#include "compiler/schedule/siblings.h"
#include "compiler/schedule/text.h"
#include "compiler/schedule/tiles.h"
#include "compiler/schedule/tiling.h"
#include "compiler/schedule/turns.h"
#include "compiler/syntax/fail.h"

namespace weft {
namespace {

constexpr int kDeepestInlining = 200;
constexpr double kMostBlockNodes = 100000;

/// The most that any device of a target has. The runtime holds a bundle to the limit of the device at hand.
double most_tile_bytes(const Target& target) {
    return target.kind == TargetKind::Cpu ? 1 << 30 : target.kind == TargetKind::Cuda ? 227 << 10 : 64 << 10;
}

Schedule exact_schedule(Pipeline& pipeline, const Machine& machine, const Choices& choices) {
    Schedule schedule;
    const std::vector<bool> forced = forced_roots(pipeline);
    for (const StageId id : pipeline.order) {
        const StageKind kind = pipeline.stage(id).kind;
        if (choices.stored.contains(id)) {
            schedule.groups.push_back(choices.stored.at(id).values);
        } else if (kind == StageKind::Update || (kind == StageKind::Pure && forced[id])) {
            tile_for_turns(pipeline, machine, schedule.groups.emplace_back(draft_group(pipeline, machine, id, 1)));
        }
    }
    choices.join_siblings(pipeline, schedule);
    choices.join_firsts(schedule);
    const std::set<StageId> roots = roots_of(pipeline, schedule);
    for (Group& group : schedule.groups) {
        if (!can_keep_stages(pipeline, machine, group.head.stage)) continue;
        std::set<StageId> behind = stages_behind(pipeline, group.head.stage, roots);
        for (const StageId sibling : group.siblings) behind.merge(stages_behind(pipeline, sibling, roots));
        for (const StageId id : pipeline.order) {
            const Choice* choice = choices.find_local(group.head.stage, id);
            if (choice != nullptr && choice->place == Choice::Place::Kept && behind.contains(id))
                group.members.push_back(choice->values.head);
        }
    }
    return schedule;
}

class Checker {
  public:
    Checker(Pipeline& pipeline, const Machine& machine, const Target& target, const StageNames& names,
            const Choices& choices, Location block)
        : pipeline_(pipeline), machine_(machine), target_(target), names_(names), choices_(choices), block_(block) {}

    void check(const Schedule& schedule) {
        roots_ = roots_of(pipeline_, schedule);
        for (const auto& [key, choice] : choices_.local) check_is_read(schedule, key.first, key.second, choice);
        for (const Group& group : schedule.groups) {
            group_ = &group;
            check_loops();
            check_versions();
            check_code_size(group.head);
            for (const Loops& version : group.earlier) check_code_size(version);
            for (const Loops& member : group.members) check_code_size(member);
            for (const StageId sibling : group.siblings) check_code_size({sibling, group.head.block});
            check_layout();
        }
    }

  private:
    Location location_of(StageId id) const {
        if (const Choice* choice = choices_.find_local(group_->head.stage, id)) return choice->location;
        for (const StageId stored : {id, group_->head.stage}) {
            if (choices_.stored.contains(stored)) return choices_.stored.at(stored).location;
        }
        return block_;
    }

    void refuse_if(bool is_wrong, StageId id, const std::string& reason, const char* remedy = "") const {
        if (!is_wrong) return;
        fail(location_of(id), fmt::format("the schedule of '{}' cannot be carried out: {}", names_[id], reason),
             remedy);
    }

    void check_is_read(const Schedule& schedule, StageId head, StageId id, const Choice& choice) const {
        const bool is_kept = choice.place == Choice::Place::Kept;
        if (head == Choices::kEveryGroup) {
            const auto keeps = [&](const Group& group) {
                return std::any_of(group.members.begin(), group.members.end(),
                                   [&](const Loops& member) { return member.stage == id; });
            };
            if (!is_kept || std::any_of(schedule.groups.begin(), schedule.groups.end(), keeps)) return;
            fail(choice.location,
                 fmt::format("'{}' cannot be kept: no group that can keep stages reads it", names_[id]),
                 kKeepsNoStages);
        }
        if (stages_behind(pipeline_, head, roots_).contains(id)) return;
        fail(choice.location, fmt::format("the group of '{}' never reads '{}'", names_[head], names_[id]),
             "a group reads only as far back as the stages that are stored whole");
    }

    void check_loops() const {
        const Group& group = *group_;
        const StageId head = group.head.stage;
        refuse_if(pipeline_.stage(head).kind == StageKind::Update && group.slide_axis, head, "an update cannot slide");
        check_update(group.head);
        refuse_if(group.head.is_product() && !has_only_riders(pipeline_, group), head, kProductsStoreRiders);
        const bool may_be_small = pipeline_.stage(head).kind == StageKind::Pure;
        refuse_if(machine_.is_gpu && group.head.is_teamed() && group.threads != group.head.lanes &&
                      !(may_be_small && group.head.lanes < group.threads),
                  head, "on a GPU 'team' and 'threads' must agree, but for smaller teams in a pure stage");
        refuse_if(group.slide_axis && group.slide_axis == group.head.vector_axis, head,
                  "vectors cannot run along the sliding axis");
        for (size_t axis = 0; axis < group.tile.size(); ++axis) {
            refuse_if(group.tile[axis] % group.head.block[axis] != 0, head, "a tile must be a whole number of blocks");
        }
    }

    void check_versions() const {
        StageId next = group_->head.stage;
        for (auto version = group_->earlier.rbegin(); version != group_->earlier.rend(); next = version++->stage) {
            const Stage& later = pipeline_.stage(next);
            refuse_if(machine_.is_gpu, version->stage, "'first' is not a choice on a GPU");
            refuse_if(is_compaction(pipeline_, next) || is_compaction(pipeline_, version->stage), version->stage,
                      "a compaction shares its tiles with no other definition");
            refuse_if(later.kind != StageKind::Update || later.source != version->stage, version->stage,
                      "'first' takes the definitions just before the group's update, in order");
            refuse_if(!shares_tiles(pipeline_, version->stage, *group_), version->stage,
                      "the group's tiles cut an axis that is not free in it, or on which it has other bounds");
            refuse_if(count_reads_by_others(pipeline_)[version->stage] > 0, version->stage,
                      "another update reads it before the group's runs");
            check_update(*version);
        }
    }

    void check_update(const Loops& loops) const {
        if (pipeline_.stage(loops.stage).kind != StageKind::Update) return;
        refuse_if((machine_.is_gpu || loops.vector_axis || loops.is_teamed()) && block_size(loops) > 1, loops.stage,
                  "only a scalar update on the CPU takes blocks");
        refuse_if(loops.is_product(), loops.stage, "an update has no depth");
        const auto scan = as_scan(pipeline_, loops.stage, pipeline_.stage(loops.stage));
        if (loops.is_teamed() && scan && can_team_scan(machine_, *scan)) return;
        if (machine_.is_gpu && as_recurrence(pipeline_, loops.stage, pipeline_.stage(loops.stage))) return;
        const bool can_scatter = machine_.is_gpu ? can_scatter_atomically(pipeline_, machine_, loops.stage)
                                                 : can_scatter_in_chunks(pipeline_, loops.stage);
        refuse_if(loops.is_teamed() && !can_scatter, loops.stage,
                  "a team takes only a running sum along the last axis, or a scatter that reads nothing else of its "
                  "stage; or on a GPU a running minimum or maximum, or a recurrence along lines. A GPU's scatter needs "
                  "atomics and fixed ranges");
    }

    /// Follows the reads that inlining would expand, and stops long before that would run out of time or stack.
    void check_code_size(const Loops& loops) {
        std::set<StageId> stored = roots_;
        for (const Loops& member : group_->members) stored.insert(member.stage);
        std::vector<std::pair<Expr, int>> pending;
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(loops.stage)))
            pending.emplace_back(access.read, 1);
        std::unordered_set<Expr> seen;
        double nodes = 0;
        while (!pending.empty()) {
            const auto [read, depth] = pending.back();
            pending.pop_back();
            const StageId id = pipeline_[read].stage();
            if (stored.contains(id) || !seen.insert(read).second) continue;
            nodes += nodes_of(id) - 1;
            if (nodes > Choices::kMostNodes || depth > kDeepestInlining)
                throw too_much_inlining(pipeline_, id, location_of(id));
            const Stage& stage = pipeline_.stage(id);
            const Expr value = at_point(pipeline_, stage, stage.value, pipeline_.syms(pipeline_[read].operands));
            for (const Access& access : accesses_in(pipeline_, {value})) pending.emplace_back(access.read, depth + 1);
        }
        const int copies = block_size(loops) * loops.run;
        refuse_if(copies > 4 && (nodes + nodes_of(loops.stage)) * copies > kMostBlockNodes, loops.stage,
                  fmt::format("{} copies of its code would be too large to compile", copies),
                  "use a smaller block or run, or inline less into it");
    }

    double nodes_of(StageId id) {
        const auto [at, is_new] = nodes_.try_emplace(id);
        if (is_new) at->second = measure_work(pipeline_, machine_, id, pipeline_.stage(id).value).nodes;
        return static_cast<double>(at->second);
    }

    void check_layout() const {
        const Group& group = *group_;
        const Layout layout(pipeline_, machine_, group, roots_);
        if (const auto step = pipeline_.steps.find(group.head.stage); step != pipeline_.steps.end()) {
            const bool may_be_one_task = !machine_.is_gpu && pipeline_.stage(step->second.stepped).steps.size() > 1;
            refuse_if(!may_be_one_task && !turns_in_kernel(pipeline_, machine_, group, layout.tiling) &&
                          !can_turn_in_plan(pipeline_, step->second.stepped),
                      group.head.stage,
                      "its loops have ranges that move, so tiles can cut only the update's free axes");
        }
        if (layout.head.kind == StageKind::Pure) check_team(group.head, layout.head.value);
        for (size_t i = 0; i < group.earlier.size(); ++i) check_team(group.earlier[i], layout.earlier[i].value);
        for (const Kept& member : layout.members) check_team(member.loops, member.value);

        for_each_product(pipeline_, group, layout, [&](const Loops& loops, const Stage& stage) {
            const auto problem = product_problem(pipeline_, machine_, group, loops, stage);
            refuse_if(problem.has_value(), loops.stage, problem.value_or(""));
        });
        const double bytes = layout.estimate_bytes(pipeline_);
        refuse_if(bytes > most_tile_bytes(target_), group.head.stage,
                  fmt::format("a tile keeps {:.0f} KiB in {}, and {} allows at most {:.0f} KiB", bytes / 1024,
                              machine_.is_gpu ? "shared memory" : "memory of its own", target_.name,
                              most_tile_bytes(target_) / 1024),
                  "use smaller tiles, or keep fewer stages");
    }

    void check_team(const Loops& loops, Expr value) const {
        refuse_if(loops.is_teamed() && !can_team(pipeline_, value), loops.stage,
                  "a team takes no products, and no floats whose order is strict");
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const Target& target_;
    const StageNames& names_;
    const Choices& choices_;
    Location block_;
    std::set<StageId> roots_;
    const Group* group_ = nullptr;
    std::map<StageId, int64_t> nodes_;
};

}  // namespace

Schedule follow_schedule(Pipeline& pipeline, const Machine& machine, const Target& target, const StageNames& names,
                         const ast::Schedule& block) {
    const Choices choices = read_choices(pipeline, machine, names, block);
    Schedule schedule =
        block.exact ? exact_schedule(pipeline, machine, choices) : choose_schedule(pipeline, machine, choices);
    Checker(pipeline, machine, target, names, choices, block.location).check(schedule);
    return schedule;
}

}  // namespace weft
