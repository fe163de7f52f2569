#include "compiler/schedule/siblings.h"

#include <algorithm>

#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

constexpr size_t kMostSiblings = 7;
constexpr int64_t kMostNodes = 400;  // More would not share the registers well.

template <typename Groups>
auto group_of(Groups& groups, StageId head) {
    return std::ranges::find(groups, head, [](const Group& group) { return group.head.stage; });
}

bool is_written_back(Pipeline& pipeline, StageId id) {
    return pipeline.overwrites.contains(id) ||
           (pipeline.homes.contains(id) && pipeline.entry.parameters[pipeline.homes.at(id)].role == graph::Role::InOut);
}

/// Whether anything but the group of `head` needs the stage `id` before that group has run.
bool is_needed_before(Pipeline& pipeline, const Schedule& schedule, StageId head, StageId id) {
    const std::set<StageId> roots = roots_of(pipeline, schedule);
    const std::vector<StageId>& own = group_of(schedule.groups, head)->siblings;
    const auto last = std::ranges::find(pipeline.order, head);
    const auto first = std::find(pipeline.order.begin(), last, id);
    return first == last || std::any_of(first + 1, last, [&](StageId other) {
               if (pipeline.overwrites.contains(other)) return true;
               if (!pipeline.entry.loops.empty() && pipeline.stage(other).kind == StageKind::Update) return true;
               const Stage& stage = pipeline.stage(other);
               if (!roots.contains(other) || std::ranges::count(own, other) > 0) return false;
               return is_fence(stage) || (is_in_place(stage) && stage.source == id) ||
                      (pipeline.scan_parts.contains(other) && pipeline.scan_parts.at(other).helper == id) ||
                      stages_behind(pipeline, other, roots).contains(id);
           });
}

/// What decides whether two groups gain by being one.
struct Profile {
    std::set<Expr> reads;  ///< Of stages that are too large to wait in the cache.
    int64_t nodes = 0;
    bool is_plain = true;  ///< It has no loops of its own.
};

Profile profile_of(Pipeline& pipeline, const Machine& machine, const Group& group, const std::set<StageId>& roots,
                   const ExprList& variables) {
    const StageId id = group.head.stage;
    const Layout layout(pipeline, machine, group, roots);
    const Expr value = at_point(pipeline, layout.head, layout.head.value, pipeline.syms(variables));
    Profile profile{.nodes = measure_work(pipeline, machine, id, layout.head.value).nodes};
    for (const Access& access : accesses_in(pipeline, {value})) {
        const graph::Node& read = pipeline[access.read];
        const double bytes = pipeline.estimate_points(pipeline.region(read.stage()).box) * bytes_of(read.type);
        if (machine.is_gpu || bytes > static_cast<double>(machine.cache_bytes)) profile.reads.insert(access.read);
    }
    profile.is_plain = outer_reductions(pipeline, {value}).empty();
    return profile;
}

bool gains_by_joining(Pipeline& pipeline, const Machine& machine, const Schedule& schedule, const Group& group,
                      const Group& other) {
    const std::set<StageId> roots = roots_of(pipeline, schedule);
    const ExprList variables = pipeline.stage(group.head.stage).variables;
    const Profile own = profile_of(pipeline, machine, group, roots, variables);
    const Profile others = profile_of(pipeline, machine, other, roots, variables);
    if (!own.is_plain || !others.is_plain || own.nodes + others.nodes > kMostNodes) return false;
    // Read anywhere else, a sibling would be computed again.
    const Expr at_own_point = pipeline.read(other.head.stage, pipeline.syms(variables));
    for (const Access& access : accesses_in(pipeline, {Layout(pipeline, machine, group, roots).head.value})) {
        if (pipeline[access.read].stage() == other.head.stage && access.read != at_own_point) return false;
    }
    return own.reads.contains(at_own_point) || std::ranges::find_first_of(own.reads, others.reads) != own.reads.end();
}

}  // namespace

const char* sibling_problem(Pipeline& pipeline, const Schedule& schedule, StageId head, StageId id) {
    for (const StageId stage : {head, id}) {
        if (pipeline.stage(stage).kind != StageKind::Pure || pipeline.steps.contains(stage) ||
            is_written_back(pipeline, stage))
            return "neither may be an update or a step, or go to an 'inout' array";
        if (group_of(schedule.groups, stage) == schedule.groups.end())
            return "one is computed in another's tiles already";
    }
    const auto [own, other] = std::pair(pipeline.region(head), pipeline.region(id));
    const bool rides = pipeline.riders.contains(id) && pipeline.riders.at(id) == head;
    if (!rides && (own.box != other.box || own.conditions != other.conditions)) return "the two have different bounds";
    const Group& group = *group_of(schedule.groups, id);
    if (!group.members.empty() || !group.siblings.empty()) return "it has a group of several stages itself";
    if (!rides && group_of(schedule.groups, head)->head.is_product()) return kProductsStoreRiders;
    return is_needed_before(pipeline, schedule, head, id)
               ? "it must come before the head, with nothing between them that needs it"
               : nullptr;
}

bool has_only_riders(const Pipeline& pipeline, const Group& group) {
    return std::ranges::all_of(group.siblings, [&](StageId id) { return pipeline.riders.contains(id); });
}

void make_sibling(Schedule& schedule, StageId head, StageId id) {
    schedule.groups.erase(group_of(schedule.groups, id));
    std::vector<StageId>& siblings = group_of(schedule.groups, head)->siblings;
    siblings.insert(siblings.begin(), id);
}

void join_siblings(Pipeline& pipeline, const Machine& machine, Schedule& schedule, const Choices& choices) {
    constexpr size_t kFarthest = 8;  // In groups, which keeps the search linear.
    std::vector<Group>& groups = schedule.groups;
    for (size_t last = groups.size(); last-- > 1;) {
        for (size_t back = 1; back <= std::min(last, kFarthest) && groups[last].siblings.size() < kMostSiblings;) {
            const StageId head = groups[last].head.stage;
            const StageId id = groups[last - back].head.stage;
            const bool joins = !choices.stored.contains(id) && !choices.stored.contains(head) &&
                               groups[last].members.empty() &&
                               sibling_problem(pipeline, schedule, head, id) == nullptr &&
                               gains_by_joining(pipeline, machine, schedule, groups[last], groups[last - back]);
            if (joins) make_sibling(schedule, head, id);
            joins ? --last : ++back;
        }
    }
}

}  // namespace weft
