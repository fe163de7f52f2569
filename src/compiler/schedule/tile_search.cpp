#include "compiler/schedule/tile_search.h"

#include <algorithm>
#include <utility>

#include "compiler/schedule/candidates.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/tiles.h"

namespace weft {
namespace {

constexpr int64_t kMostNodes = 2000;  // In one block. Longer code takes the driver too long to compile.
constexpr int kMostThreads = 512;     // More would each get too few registers.
constexpr double kLeastGain = 0.03;   // Of one step down.

class Descent {
  public:
    Descent(Pipeline& pipeline, const Machine& machine, CostModel& model, const Group& start,
            const std::set<StageId>& roots)
        : pipeline_(pipeline),
          machine_(machine),
          model_(model),
          roots_(roots),
          start_(start),
          layout_(pipeline, machine, start, roots) {
        for (const auto& [id, stage] : computed_stages(pipeline, start, layout_))
            nodes_[id] = measure_work(pipeline, machine, id, stage.value).nodes;
    }

    Group find_cheapest(FunctionRef<bool()> may_go_on) {
        const double first = price(start_);
        // Nothing that the search changes spares a trip to memory.
        Price moving = model_.price(start_, layout_, roots_);
        const Usage all = std::exchange(moving.usage, {});
        for (const Resource kept : {Resource::CachedBytes, Resource::MemoryBytes, Resource::Dispatches})
            moving.usage[kept] = all[kept];
        if (moving.nanoseconds(machine_, machine_.compute_units) > (1 - machine_.search_margin) * first &&
            moving.busy_units > machine_.compute_units / 2)
            return start_;
        Group best = descend(start_, may_go_on);
        // The model errs in favour of large blocks, whose registers it counts only roughly.
        const bool is_smaller = block_size(best.head) < block_size(start_.head);
        if (price(best) > (1 - machine_.search_margin / (is_smaller ? 2 : 1)) * first) best = start_;
        if (const auto team = as_team()) {
            const Group found = descend(*team, may_go_on);
            if (price(found) < (1 - 2 * machine_.search_margin) * price(best)) best = found;
        }
        return best;
    }

  private:
    Group descend(Group best, FunctionRef<bool()> may_go_on) {
        constexpr size_t kFirstTries = 5;  // Whatever they take.
        std::vector<Group> seen = {best};
        for (Group before; before != best;) {
            before = best;
            double least = (1 - kLeastGain) * price(before);
            const double clear_gain = (1 - 3 * kLeastGain) * least;
            for (const Group& near : neighbours_of(before)) {
                if (std::ranges::count(seen, near) > 0 || !is_allowed(near, before) ||
                    (seen.size() > kFirstTries && !may_go_on()))
                    continue;
                seen.push_back(near);
                if (const double own = price(near); own < least) std::tie(least, best) = std::pair(own, near);
                if (least < clear_gain) break;
            }
        }
        return best;
    }

    /// Where a thread for each block leaves the machine short of threads, a warp can share each block's reductions.
    std::optional<Group> as_team() {
        const double threads = count_tiles(pipeline_, start_) * start_.threads;
        if (start_.head.is_teamed() || !start_.members.empty() ||
            threads > machine_.compute_units * machine_.unit_threads / 2)
            return std::nullopt;
        const std::vector<Loops> forms = other_forms(pipeline_, machine_, start_.head, layout_.head);
        if (forms.empty()) return std::nullopt;
        Group team = start_;
        team.threads = team.head.lanes = 32;
        team.head.run = 1;
        std::ranges::copy(team.head.block, team.tile.begin());
        return team;
    }

    /// A group that keeps too much pays steeply for it, which leads the way to one that fits.
    double price(const Group& group) {
        if (group.members.empty()) {
            layout_.tiling = Tiling(pipeline_, machine_, group);
        } else {
            layout_ = Layout(pipeline_, machine_, group, roots_);
        }
        const double excess = layout_.estimate_bytes(pipeline_) / static_cast<double>(machine_.local_bytes);
        return model_.price(group, layout_, roots_).nanoseconds(machine_, machine_.compute_units) *
               (excess > 1 ? 100 * excess : 1);
    }

    std::vector<Group> neighbours_of(const Group& group) {
        std::vector<Group> found = tilings_near(pipeline_, machine_, group);
        for (const Loops& loops : group.head.is_teamed() ? loops_near(pipeline_, machine_, group.head, layout_.head)
                                                         : std::vector<Loops>()) {
            Group& other = found.emplace_back(group);
            other.head = loops;
            other.threads = loops.lanes;
            std::ranges::copy(loops.block, other.tile.begin());
        }
        for (size_t i = 0; i < group.members.size(); ++i) {
            const Loops& member = group.members[i];
            for (const Loops& loops : member.is_teamed()
                                          ? std::vector<Loops>()
                                          : loops_near(pipeline_, machine_, member, pipeline_.stage(member.stage)))
                found.emplace_back(group).members[i] = loops;
        }
        // Small blocks are quick to price.
        std::ranges::stable_sort(found, {}, [](const Group& other) { return block_size(other.head); });
        for (Group& other : found) {
            for (Loops& member : other.members) member.lanes = member.is_teamed() ? other.threads : 1;
        }
        return found;
    }

    bool is_allowed(const Loops& loops, const Loops& before) {
        const ExprList reductions = outer_reductions(pipeline_, {layout_.head.value});
        for (size_t axis = 0; axis < loops.block.size(); ++axis) {
            if (loops.block[axis] > before.block[axis] &&
                (nodes_[loops.stage] * block_size(loops) > kMostNodes ||
                 (loops.stage == start_.head.stage && has_own_ranges(pipeline_, layout_.head, reductions, axis))))
                return false;
        }
        if (loops.run > before.run && nodes_[loops.stage] * block_size(loops) * loops.run > kMostNodes) return false;
        const auto fills_words = [&](const Loops& one) {
            int bytes = bytes_of(pipeline_.stage(one.stage).type);
            for (size_t axis = row_axis(pipeline_, one.stage).value_or(0); axis < one.block.size(); ++axis)
                bytes *= one.block[axis];
            return bytes % 4 == 0;
        };
        // The price knows nothing of what packing narrow elements into words costs a shader.
        const bool packs_more =
            bytes_of(pipeline_.stage(loops.stage).type) < 4 && block_size(loops) > block_size(before);
        return machine_.stores_bytes || (!packs_more && (fills_words(loops) || !fills_words(before)));
    }

    bool is_allowed(const Group& group, const Group& before) {
        return group.threads <= std::max(std::min(machine_.most_threads, kMostThreads), before.threads) &&
               is_allowed(group.head, before.head) &&
               std::ranges::equal(group.members, before.members,
                                  [&](const Loops& a, const Loops& b) { return is_allowed(a, b); });
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    CostModel& model_;
    const std::set<StageId>& roots_;
    Group start_;
    Layout layout_;
    std::map<StageId, int64_t> nodes_;  ///< Of one element of each stage.
};

}  // namespace

void search_tiles(Pipeline& pipeline, const Machine& machine, CostModel& model, Group& group,
                  const std::set<StageId>& roots, FunctionRef<bool()> may_go_on) {
    const StageId head = group.head.stage;
    if (pipeline.stage(head).kind == StageKind::Pure && !group.head.is_product() && !pipeline.is_displaced(head))
        group = Descent(pipeline, machine, model, group, roots).find_cheapest(may_go_on);
}

}  // namespace weft
