#include "compiler/schedule/scheduler.h"

#include <algorithm>
#include <numeric>

#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/bands.h"
#include "compiler/schedule/candidates.h"
#include "compiler/schedule/kernel_loops.h"
#include "compiler/schedule/loop_search.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/placement.h"
#include "compiler/schedule/siblings.h"
#include "compiler/schedule/tile_search.h"
#include "compiler/schedule/tiles.h"
#include "compiler/schedule/turns.h"

namespace weft {
namespace {

/// The search stops after about so many expressions, which keeps compiling linear in the number of stages.
constexpr size_t kMostEffort = 40000;
constexpr double kUnfit = 1e18;    // Added to the price of a group whose stages overflow shared memory.
constexpr double kMostGrowth = 4;  // Of a stage that the search stores, over the arguments.
constexpr double kFewCores = 2;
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
        if (!searches()) return propose(choices, {});
        // What a written schedule fixes has not been checked yet, and so cannot be priced.
        Candidate best = weigh({});
        while (improve_placement(best)) {
        }
        if (choices.empty()) return best.schedule;
        // Only the search makes room in shared memory for a stage that is wished there.
        if (machine_.is_gpu)
            std::erase_if(best.wishes, [](const auto& wish) { return wish.second == Placement::Kept; });
        return propose(choices, best.wishes);
    }

  private:
    struct Candidate {
        Wishes wishes;
        Schedule schedule;
        std::vector<double> prices;  ///< Of each group.
        double on_few_cores = 0;     ///< Of all of them.

        double total() const { return std::accumulate(prices.begin(), prices.end(), 0.0); }
    };

    bool searches() const { return machine_.search_margin < 1; }
    size_t effort() const { return model_.effort() + pipeline_.entry.exprs.size() - first_expr_ + placing_effort_; }

    /// A GPU's back end is quick, which leaves time for a few candidates of any pipeline.
    size_t most_effort() const { return kMostEffort + (machine_.is_gpu ? 3 * effort_of_one_ : 0); }

    Schedule propose(const Choices& choices, const Wishes& wishes) {
        Schedule schedule = place_stages(pipeline_, machine_, choices, wishes, doubts_);
        choices.join_siblings(pipeline_, schedule);
        join_siblings(pipeline_, machine_, schedule, choices);
        const std::set<StageId> roots = roots_of(pipeline_, schedule);
        for (Group& group : schedule.groups) refine_group(pipeline_, machine_, group, roots);
        if (searches()) search_dear_groups(schedule, roots, choices);
        for (Group& group : schedule.groups) {
            tile_for_turns(pipeline_, machine_, group);
            choices.adjust(pipeline_, machine_, group);
        }
        choices.join_firsts(schedule);
        for (Group& group : schedule.groups) drop_unfit_depths(pipeline_, machine_, group, roots, choices);
        if (!machine_.is_gpu) join_versions(pipeline_, schedule, choices);
        return schedule;
    }

    std::vector<double> price_groups(const Schedule& schedule, double* on_few_cores = nullptr) {
        const std::set<StageId> roots = roots_of(pipeline_, schedule);
        std::vector<double> prices;
        for (const Group& group : schedule.groups) {
            const Layout layout(pipeline_, machine_, group, roots);
            const bool fits =
                !machine_.is_gpu || layout.estimate_bytes(pipeline_) <= static_cast<double>(machine_.local_bytes);
            const Price price = model_.price(group, layout, roots);
            prices.push_back(price.nanoseconds(machine_, machine_.compute_units) + (fits ? 0 : kUnfit));
            if (on_few_cores != nullptr) *on_few_cores += price.nanoseconds(machine_, kFewCores);
        }
        return prices;
    }

    void search_dear_groups(Schedule& schedule, const std::set<StageId>& roots, const Choices& choices) {
        const std::vector<double> prices = price_groups(schedule);
        double least = 0;
        for (const double price : prices) least += price < kUnfit ? kLeastShare * price : 0;
        for (size_t i = 0; i < prices.size(); ++i) {
            Group& group = schedule.groups[i];
            if (prices[i] < least) continue;
            if (!machine_.is_gpu) {
                search_loops(pipeline_, machine_, model_, group, roots);
            } else if (!choices.touches(group) && is_foreseeable(group, roots)) {
                search_or_recall_tiles(group, prices[i], roots);
            }
        }
    }

    /// On a GPU, the price of a loop that may be far longer than its guess says little. Nor does that of a long
    /// reduction's parts, which were cut to keep enough loads under way, or that of sparse rows.
    bool is_foreseeable(const Group& group, const std::set<StageId>& roots) {
        bool has_guess = pipeline_.always_stored.contains(group.head.stage) || has_small_teams(pipeline_, group.head);
        for (const auto& [id, stage] : computed_stages(pipeline_, group, Layout(pipeline_, machine_, group, roots))) {
            for_each_node(pipeline_, {stage.value}, [&](Expr expr) {
                if (pipeline_[expr].op != Op::Reduce) return;
                for (const graph::Range& range : pipeline_[expr].ranges()) {
                    const Sym length = pipeline_.sym(range.end) - pipeline_.sym(range.begin);
                    has_guess =
                        has_guess || (pipeline_.algebra.substitute(length.expr, pipeline_.guesses) != length.expr &&
                                      pipeline_.algebra.range(length.expr).high / 4 > pipeline_.estimate(length));
                }
            });
        }
        return !has_guess;
    }

    /// Most groups come again in the next candidate. One with the same price is taken to compute the same.
    void search_or_recall_tiles(Group& group, double price, const std::set<StageId>& roots) {
        const auto [first, last] = searched_.equal_range(price);
        const auto known = std::find_if(first, last, [&](const auto& one) { return one.second.first == group; });
        if (known != last) {
            group = known->second.second;
            return;
        }
        const Group before = group;
        const size_t start = effort();
        search_tiles(pipeline_, machine_, model_, group, roots, [&] { return effort() < start + kMostEffort / 4; });
        searching_effort_ += effort() - start;
        searched_.emplace(price, std::pair(before, group));
    }

    Candidate weigh(const Wishes& wishes) {
        Candidate candidate{wishes, propose({}, wishes)};
        candidate.prices = price_groups(candidate.schedule, &candidate.on_few_cores);
        if (wishes.empty()) effort_of_one_ = effort() - searching_effort_ + first_expr_;
        placing_effort_ += effort_of_one_ / 2;
        return candidate;
    }

    /// Whether `other` saves enough of the price of the groups that it changes. It must not buy that with work
    /// that only many cores would hide, since a CPU may have few.
    bool is_clear_gain(const Candidate& other, const Candidate& best) const {
        if (!machine_.is_gpu && other.on_few_cores > best.on_few_cores) return false;
        double replaced = 0;
        for (size_t i = 0; i < best.prices.size(); ++i) {
            const auto same = std::ranges::find(other.schedule.groups, best.schedule.groups[i]);
            if (same == other.schedule.groups.end() ||
                other.prices[same - other.schedule.groups.begin()] != best.prices[i])
                replaced += best.prices[i];
        }
        return other.total() < kUnfit && best.total() - other.total() > machine_.search_margin * replaced;
    }

    /// Placement alone decides on products, whose panels are priced too roughly to be weighed against plain loops.
    /// Nor does the price count memory, so nothing far larger than the arguments is stored for speed.
    bool may_move(StageId id, Placement placement) {
        double room = 0;
        for (const auto& [home, parameter] : pipeline_.homes)
            room += pipeline_.estimate_points(pipeline_.region(home).box);
        for (const StageId other : pipeline_.order)
            room += is_given(pipeline_.stage(other)) ? pipeline_.estimate_points(pipeline_.region(other).box) : 0;
        if (placement == Placement::Kept && !machine_.is_gpu && guesses_sizes(pipeline_)) return false;
        return !pipeline_.always_stored.contains(id) && !find_large_product(pipeline_, id, pipeline_.stage(id)) &&
               (placement != Placement::Stored ||
                pipeline_.estimate_points(pipeline_.region(id).box) <= kMostGrowth * room);
    }

    /// Tries the stages of the dearest groups in their other places, the most doubtful first, and takes the best.
    /// Returns false if none gains.
    bool improve_placement(Candidate& best) {
        const std::set<StageId> roots = roots_of(pipeline_, best.schedule);
        const std::vector<bool> forced = forced_roots(pipeline_);
        std::vector<std::pair<StageId, Placement>> moves;
        for (size_t i = 0; i < best.prices.size(); ++i) {
            if (best.prices[i] < kLeastShare * best.total() ||
                (machine_.is_gpu && !is_foreseeable(best.schedule.groups[i], roots)))
                continue;
            for (const auto& move : placements_near(pipeline_, machine_, best.schedule.groups[i], roots, forced)) {
                if (!best.wishes.contains(move.first) && std::ranges::count(moves, move) == 0) moves.push_back(move);
            }
        }
        std::ranges::stable_sort(moves, std::greater(), [&](const auto& move) { return doubts_[move.first]; });
        std::optional<Candidate> found;
        for (const auto& [id, placement] : moves) {
            if (effort() + effort_of_one_ > most_effort()) break;
            if (!may_move(id, placement)) continue;
            Wishes wishes = best.wishes;
            wishes[id] = placement;
            Candidate other = weigh(wishes);
            const auto is_cut_already = [&](const Group& group) {
                return pipeline_.always_stored.contains(group.head.stage) &&
                       std::ranges::count(group.members, id, &Loops::stage) > 0;
            };
            if (machine_.is_gpu && std::ranges::any_of(other.schedule.groups, is_cut_already)) continue;
            if (is_clear_gain(other, best) && (!found || other.total() < found->total())) found = std::move(other);
        }
        if (found) best = *found;
        return found.has_value();
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    CostModel model_;
    size_t first_expr_;
    std::multimap<double, std::pair<Group, Group>> searched_;  ///< By price: a group, and what the search made of it.
    Doubts doubts_;                                            ///< Of the latest proposal that weighed each stage.
    size_t searching_effort_ = 0;
    size_t effort_of_one_ = 0;
    size_t placing_effort_ = 0;  ///< Placing goes through every stage again, though it makes few new expressions.
};

}  // namespace

double price_schedule(Pipeline& pipeline, const Machine& machine, const Schedule& schedule) {
    CostModel model(pipeline, machine);
    const std::set<StageId> roots = roots_of(pipeline, schedule);
    double total = 0;
    std::set<StageId> in_loops;
    for (const KernelLoop& loop : find_kernel_loops(pipeline, machine, schedule)) {
        const double turns = loop.body.site.loop ? 1 : estimate_turns(pipeline, loop.body.parts[0].id);
        total += turns * price_turn(pipeline, machine, schedule, loop);
        for (const LoopBody::Part& part : loop.body.parts) in_loops.insert(part.id);
    }
    for (const Group& group : schedule.groups) {
        if (in_loops.contains(group.head.stage)) continue;
        const Price price = model.price(group, Layout(pipeline, machine, group, roots), roots);
        total += price.nanoseconds(machine, machine.compute_units);
    }
    return total;
}

Schedule choose_schedule(Pipeline& pipeline, const Machine& machine, const Choices& choices) {
    Machine cautious = machine;
    if (guesses_sizes(pipeline)) cautious.search_margin *= 1.5;
    Schedule schedule = Scheduler(pipeline, cautious).choose(choices);
    fuse_groups(pipeline, machine, schedule, choices);
    shape_kernel_loops(pipeline, machine, schedule, choices);
    return schedule;
}

}  // namespace weft
