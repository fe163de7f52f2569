#include "compiler/schedule/scheduler.h"

#include <algorithm>
#include <numeric>

#include "compiler/schedule/bands.h"
#include "compiler/schedule/candidates.h"
#include "compiler/schedule/loop_search.h"
#include "compiler/schedule/placement.h"
#include "compiler/schedule/siblings.h"
#include "compiler/schedule/tiles.h"
#include "compiler/schedule/turns.h"

namespace weft {
namespace {

/// The search stops after about so many expressions, which keeps compiling linear in the number of stages.
constexpr size_t kMostEffort = 30000;
constexpr double kLeastShare = 0.06;  // Of the whole price, for a group to be worth a search.

/// Guessed sizes make every price less sure, and say nothing of the memory that a kept stage will take.
bool guesses_sizes(Pipeline& pipeline) {
    const auto is_known = [](const Bounds& axis) { return axis.extent().number().has_value(); };
    return std::ranges::any_of(pipeline.order, [&](StageId id) {
        return is_given(pipeline.stage(id)) && !std::ranges::all_of(pipeline.whole(id), is_known);
    });
}

class Scheduler {
  public:
    Scheduler(Pipeline& pipeline, const Machine& machine)
        : pipeline_(pipeline), machine_(machine), model_(pipeline, machine), first_expr_(pipeline.entry.exprs.size()) {}

    Schedule choose(const Choices& choices) {
        if (!searches() || guesses_sizes(pipeline_)) return propose(choices, {});
        // What a written schedule fixes has not been checked yet, and so cannot be priced.
        Candidate best = weigh({});
        while (improve_placement(best)) {
        }
        return choices.empty() ? best.schedule : propose(choices, best.wishes);
    }

  private:
    struct Candidate {
        Wishes wishes;
        Schedule schedule;
        std::vector<double> prices;  ///< Of each group.

        double total() const { return std::accumulate(prices.begin(), prices.end(), 0.0); }
    };

    bool searches() const { return machine_.search_margin < 1; }
    size_t effort() const { return model_.effort() + pipeline_.entry.exprs.size() - first_expr_ + placing_effort_; }

    Schedule propose(const Choices& choices, const Wishes& wishes) {
        Schedule schedule = place_stages(pipeline_, machine_, choices, wishes);
        choices.join_siblings(pipeline_, schedule);
        join_siblings(pipeline_, machine_, schedule, choices);
        const std::set<StageId> roots = roots_of(pipeline_, schedule);
        for (Group& group : schedule.groups) refine_group(pipeline_, machine_, group, roots);
        if (searches()) search_dear_groups(schedule, roots);
        for (Group& group : schedule.groups) {
            tile_for_turns(pipeline_, machine_, group);
            choices.adjust(pipeline_, machine_, group);
        }
        choices.join_firsts(schedule);
        for (Group& group : schedule.groups) drop_unfit_depths(pipeline_, machine_, group, roots, choices);
        if (!machine_.is_gpu) join_versions(pipeline_, schedule, choices);
        return schedule;
    }

    std::vector<double> price_groups(const Schedule& schedule) {
        const std::set<StageId> roots = roots_of(pipeline_, schedule);
        std::vector<double> prices;
        for (const Group& group : schedule.groups) {
            const Price price = model_.price(group, Layout(pipeline_, machine_, group, roots), roots);
            prices.push_back(price.nanoseconds(machine_, machine_.compute_units));
        }
        return prices;
    }

    void search_dear_groups(Schedule& schedule, const std::set<StageId>& roots) {
        const std::vector<double> prices = price_groups(schedule);
        const double least = kLeastShare * std::accumulate(prices.begin(), prices.end(), 0.0);
        for (size_t i = 0; i < prices.size(); ++i) {
            if (prices[i] >= least) search_loops(pipeline_, machine_, model_, schedule.groups[i], roots);
        }
    }

    Candidate weigh(const Wishes& wishes) {
        Candidate candidate{wishes, propose({}, wishes)};
        candidate.prices = price_groups(candidate.schedule);
        if (wishes.empty()) effort_of_one_ = effort() + first_expr_;
        placing_effort_ += effort_of_one_ / 2;
        return candidate;
    }

    /// Whether `other` saves enough of the price of the groups that it changes.
    bool is_clear_gain(const Candidate& other, const Candidate& best) const {
        double replaced = 0;
        for (size_t i = 0; i < best.prices.size(); ++i) {
            const auto same = std::ranges::find(other.schedule.groups, best.schedule.groups[i]);
            if (same == other.schedule.groups.end() ||
                other.prices[same - other.schedule.groups.begin()] != best.prices[i])
                replaced += best.prices[i];
        }
        return best.total() - other.total() > machine_.search_margin * replaced;
    }

    /// Placement alone decides on products, whose panels are priced too roughly to be weighed against plain loops.
    bool may_move(StageId id) {
        return !pipeline_.always_stored.contains(id) && !find_large_product(pipeline_, id, pipeline_.stage(id));
    }

    /// Tries each stage of the dearest groups in its other places, and takes the best. Returns false if none gains.
    bool improve_placement(Candidate& best) {
        std::vector<size_t> dearest(best.prices.size());
        std::iota(dearest.begin(), dearest.end(), 0);
        std::ranges::stable_sort(dearest, std::greater(), [&](size_t i) { return best.prices[i]; });
        const std::set<StageId> roots = roots_of(pipeline_, best.schedule);
        const std::vector<bool> forced = forced_roots(pipeline_);
        std::set<std::pair<StageId, Placement>> tried;
        std::optional<Candidate> found;
        for (const size_t i : dearest) {
            if (best.prices[i] < kLeastShare * best.total()) break;
            for (const auto& [id, placement] : placements_near(pipeline_, best.schedule.groups[i], roots, forced)) {
                if (effort() + effort_of_one_ > kMostEffort) break;
                if (best.wishes.contains(id) || !may_move(id) || !tried.emplace(id, placement).second) continue;
                Wishes wishes = best.wishes;
                wishes[id] = placement;
                Candidate other = weigh(wishes);
                if (is_clear_gain(other, best) && (!found || other.total() < found->total())) found = std::move(other);
            }
        }
        if (found) best = *found;
        return found.has_value();
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    CostModel model_;
    size_t first_expr_;
    size_t effort_of_one_ = 0;
    size_t placing_effort_ = 0;  ///< Placing goes through every stage again, though it makes few new expressions.
};

}  // namespace

Schedule choose_schedule(Pipeline& pipeline, const Machine& machine, const Choices& choices) {
    Machine cautious = machine;
    if (guesses_sizes(pipeline)) cautious.search_margin *= 2;
    Schedule schedule = Scheduler(pipeline, cautious).choose(choices);
    fuse_groups(pipeline, machine, schedule, choices);
    return schedule;
}

}  // namespace weft
