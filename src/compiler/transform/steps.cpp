// The general answer for an update: its loops that carry a dependence stay, and all the rest runs side by side.
#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/nest.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/graph/running_total.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"

namespace weft::transforms {
namespace {

constexpr size_t kMostLoops = 4;
constexpr size_t kMostPivots = 2;

class Stepper {
  public:
    Stepper(Pipeline& pipeline, const Machine& machine, StageId id)
        : pipeline_(pipeline), machine_(machine), id_(id), update_(pipeline.stage(id)), dependences_(pipeline, id) {}

    /// Carries as few loops as it can, and of as many the outermost.
    void run() {
        if (!dependences_.are_known()) return;
        std::vector<uint32_t> choices(size_t{1} << update_.loops.size());
        std::iota(choices.begin(), choices.end(), 0);
        std::ranges::stable_sort(choices, {}, [](uint32_t choice) { return std::popcount(choice); });
        for (const uint32_t is_carried : choices) {
            if ((is_carried == choices.back() && (try_shells() || try_wavefronts())) || try_carrying(is_carried))
                return;
        }
    }

  private:
    using Verdict = Dependences::Verdict;

    /// A *shell* is a row from the diagonal on, with the column below it. An LU factorisation makes one from those
    /// before it.
    bool try_shells() {
        if (update_.loops.size() != 2) return false;
        const auto [outer, inner] = std::pair(update_.loops[0], update_.loops[1]);
        if (!is_fixed(pipeline_, outer) || !is_fixed(pipeline_, inner) || outer.reversed != inner.reversed ||
            (outer.reversed ? outer.end != inner.end : outer.begin != inner.begin))
            return false;
        const Sym shell = min(time_of(pipeline_, outer), time_of(pipeline_, inner));
        graph::Range shells = outer;
        shells.begin = max(pipeline_.sym(outer.begin), pipeline_.sym(inner.begin)).expr;
        shells.end = min(pipeline_.sym(outer.end), pipeline_.sym(inner.end)).expr;
        // The loop that is carried in the first of the two steps, which has the diagonal.
        for (const uint32_t first : {0U, 1U}) {
            const Sym lead = time_of(pipeline_, update_.loops[first]) - time_of(pipeline_, update_.loops[1 - first]);
            const Sym is_second = min(max(lead, pipeline_.number(0)), pipeline_.number(1));
            if (dependences_.judge({shell, is_second}) != Verdict::Keeps) continue;
            auto one = part_loops(pipeline_, id_, update_, 1U << first, {-lead});
            const auto other = part_loops(pipeline_, id_, update_, 2U >> first, {lead - 1});
            if (!one || !other || !one->masks.empty() || !other->masks.empty() || !repays(*one, 1U << first, true))
                continue;
            shells.variable = one->carried[0].variable;
            one->carried = {shells};
            return convert({*one, *other}, update_.value, false);
        }
        return false;
    }

    /// Lanes along a wavefront must gather and scatter. That repays only with instructions for both, on long fronts.
    bool suits_lanes_of_cpu() const {
        constexpr int64_t kShortestLoop = 128;
        const auto is_long = [&](const graph::Range& loop) {
            return is_fixed(pipeline_, loop) &&
                   pipeline_.estimate(pipeline_.sym(loop.end) - pipeline_.sym(loop.begin)) >= kShortestLoop;
        };
        return machine_.masks_operations && update_.variables.empty() &&
               outer_reductions(pipeline_, {update_.value}).empty() &&
               std::all_of(update_.loops.end() - 2, update_.loops.end(), is_long);
    }

    bool try_wavefronts() {
        constexpr int64_t kSteepestSlope = 3;
        if (update_.loops.size() < 2 || (!machine_.is_gpu && !suits_lanes_of_cpu())) return false;
        const uint32_t all_but_last = (1U << (update_.loops.size() - 1)) - 1;
        for (int64_t slope = 1; slope <= kSteepestSlope; ++slope) {
            const auto skewed = skew_loops(pipeline_, update_, slope);
            if (!skewed) return false;
            Syms time;
            for (size_t i = 0; i + 2 < update_.loops.size(); ++i) time.push_back(time_of(pipeline_, update_.loops[i]));
            time.push_back(skewed->front);
            if (dependences_.judge(time) != Verdict::Keeps) continue;
            const auto nest = part_loops(pipeline_, id_, skewed->update, all_but_last, skewed->margins);
            return nest && nest->masks.empty() && repays(*nest, all_but_last, true) &&
                   convert({*nest}, skewed->update.value, false);
        }
        return false;
    }

    bool try_carrying(uint32_t is_carried) {
        const auto nest = part_loops(pipeline_, id_, update_, is_carried);
        if (!nest || !nest->masks.empty() || !repays(*nest, is_carried, false)) return false;
        Syms time;
        for (const graph::Range& loop : nest->carried) time.push_back(time_of(pipeline_, loop));
        const Verdict verdict = dependences_.judge(time);
        if (verdict == Verdict::Keeps) return convert({*nest}, update_.value, false);

        // Several steps in a turn need the plan.
        const auto is_counted = [&](const graph::Range& loop) { return is_fixed(pipeline_, loop); };
        if (!std::ranges::all_of(nest->carried, is_counted) || !repays(*nest, is_carried, true)) return false;
        const Syms distances = distances_from_pivots(*nest, is_carried);
        for (const Sym distance : distances)
            time.push_back(min(max(distance, pipeline_.number(-1)), pipeline_.number(1)));
        if (!distances.empty() && distances.size() <= kMostPivots && dependences_.judge(time) == Verdict::Keeps) {
            std::vector<Nest> pieces;
            if (split_at_pivots(is_carried, distances, {}, pieces) && !pieces.empty())
                return convert(pieces, update_.value, false);
        }
        return verdict == Verdict::KeepsIfBuffered && nest->site.empty() && convert({*nest}, update_.value, true);
    }

    /// Whether a turn has enough work that lanes or threads can share, to repay its start.
    bool repays(const Nest& nest, uint32_t is_carried, bool has_several_steps) const {
        constexpr double kLeastPoints = 16;
        constexpr double kLeastTerms = 32;
        constexpr double kLeastWorkOfDispatches = 128;
        const bool is_all_free = update_.variables.size() == update_.rank;
        double points = 1;
        for (size_t axis = 0; axis < update_.rank; ++axis) {
            const bool counts =
                nest.is_parallel[axis] || is_all_free || (update_.loops.empty() && is_free(update_, axis));
            if (counts)
                points *= static_cast<double>(estimate_midway(pipeline_, nest.region.box[axis].extent(), nest.carried));
        }
        double terms = 1;
        for (const Expr reduce : outer_reductions(pipeline_, {update_.value})) {
            double count = 1;
            for (const graph::Range& range : pipeline_[reduce].ranges())
                count *= static_cast<double>(
                    estimate_midway(pipeline_, pipeline_.sym(range.end) - pipeline_.sym(range.begin), update_.loops));
            terms = std::max(terms, count);
        }
        if (has_several_steps && points * terms < kLeastWorkOfDispatches) return false;
        if (terms >= kLeastTerms) return true;
        // A CPU's lanes would read down columns, where the loops as written go along rows.
        const bool is_reordered = !std::has_single_bit(is_carried + 1);
        const size_t row = row_axis(pipeline_, id_).value_or(0);
        return points >= kLeastPoints && (machine_.is_gpu || !is_reordered || nest.is_parallel[row]);
    }

    /// A *pivot* is the one place along a parallel loop that all the others read, as in an elimination. Returns how far
    /// each loop that has one is past it.
    Syms distances_from_pivots(const Nest& nest, uint32_t is_carried) const {
        const std::vector<Access> reads = own_accesses(pipeline_, id_);
        const auto is_carried_variable = [&](Expr variable) {
            return std::ranges::count(nest.carried, variable, &graph::Range::variable) > 0;
        };
        Syms distances;
        for (size_t i = 0; i < update_.loops.size(); ++i) {
            const graph::Range& loop = update_.loops[i];
            const auto stands_on = [&](Expr place) { return pipeline_.algebra.depends_on(place, loop.variable); };
            const auto place = std::ranges::find_if(update_.site, stands_on);
            if ((is_carried >> i & 1U) != 0 || place == update_.site.end()) continue;
            for (const Access& read : reads) {
                const Expr pivot = pipeline_[read.read].operands[place - update_.site.begin()];
                if (!pipeline_.algebra.is_exact(pivot) ||
                    !std::ranges::all_of(pipeline_.algebra.variables_of(pivot), is_carried_variable))
                    continue;
                const Sym distance = pipeline_.sym(*place) - pipeline_.sym(pivot);
                distances.push_back(distance * distance.linear().factor_of(loop.variable) * (loop.reversed ? -1 : 1));
                break;
            }
        }
        return distances;
    }

    /// Adds the iterations before, at and after the first pivot, each split at the others. Leaves out what is empty.
    bool split_at_pivots(uint32_t is_carried, std::span<const Sym> distances, const Syms& margins,
                         std::vector<Nest>& pieces) const {
        index::Constraints all{.margins = margins_of(pipeline_, update_.loops)};
        all.margins.insert(all.margins.end(), margins.begin(), margins.end());
        if (!may_hold(pipeline_.algebra, all)) return true;
        if (distances.empty()) {
            const auto piece = part_loops(pipeline_, id_, update_, is_carried, margins);
            if (piece) pieces.push_back(*piece);
            return piece && piece->masks.empty();
        }
        const Sym distance = distances[0];
        return std::ranges::all_of(std::array{Syms{-distance - 1}, Syms{distance, -distance}, Syms{distance - 1}},
                                   [&](Syms side) {
                                       side.insert(side.end(), margins.begin(), margins.end());
                                       return split_at_pivots(is_carried, distances.subspan(1), side, pieces);
                                   });
    }

    bool convert(const std::vector<Nest>& pieces, Expr written, bool is_buffered) {
        const bool reads_own_element = dependences_.may_read_own_element(update_.value);
        index::Substitution renamed;
        const std::vector<graph::Range> loops = as_turns(pipeline_, pieces[0].carried, renamed);
        pipeline_.stage(id_).kind = StageKind::Stepped;
        pipeline_.stage(id_).loops = loops;
        for (const Nest& piece : pieces) {
            index::Substitution turns;
            for (size_t i = 0; i < loops.size(); ++i) turns[piece.carried[i].variable] = loops[i].variable;
            const auto in_turn = [&](Sym value) { return pipeline_.algebra.substitute(value, turns); };
            Region region = piece.region;
            for (Bounds& bounds : region.box) bounds = {in_turn(bounds.low), in_turn(bounds.high)};
            for (Sym& condition : region.conditions) condition = in_turn(condition);
            index::Substitution moved = turns;
            for (const auto& [variable, place] : piece.moved) moved[variable] = in_turn(pipeline_.sym(place)).expr;
            Expr value = pipeline_.algebra.substitute(written, moved);
            if (pieces.size() > 1 && piece.site.empty()) {
                Syms known = margins_within(pipeline_.syms(piece.variables), region.box);
                std::ranges::copy(margins_of(pipeline_, loops), std::back_inserter(known));
                value = settle(pipeline_, value, known);
            }
            if (is_buffered) value = through_buffer(piece, region, value);
            ExprList site;
            for (const Expr place : piece.site) site.push_back(in_turn(pipeline_.sym(place)).expr);
            add_step(pipeline_, {id_, true, reads_own_element && !is_buffered, site}, region, piece.variables, value);
        }
        return true;
    }

    /// Computes a turn's values into memory of their own, and returns the read of them.
    Expr through_buffer(const Nest& nest, Region region, Expr value) {
        Region held = pipeline_.stored_region(id_);
        Syms at = pipeline_.syms(nest.variables);
        for (size_t axis = 0; axis < update_.rank; ++axis) {
            if (nest.is_parallel[axis] || is_free(update_, axis)) continue;
            at[axis] = pipeline_.number(0);
            held.box[axis] = region.box[axis] = {at[axis], at[axis]};
        }
        const StageId buffer = add_step(pipeline_, {id_, false}, std::move(region), nest.variables, value);
        pipeline_.stored_regions[buffer] = std::move(held);
        return pipeline_.read(buffer, at);
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    StageId id_;
    Stage update_;
    Dependences dependences_;
};

/// A step knows nothing of remainders, which a long sum into one element needs.
bool needs_remainders(Pipeline& pipeline, StageId id) {
    const Stage& update = pipeline.stage(id);
    if (!is_long_sum(pipeline, id)) return false;
    const auto is_on_site = [&](const graph::Range& loop) {
        return std::ranges::count(update.site, loop.variable) > 0;
    };
    const Expr own = pipeline.read(id, pipeline.syms(update.site));
    const auto total = graph::find_running_total(pipeline.entry.exprs, update, id);
    return !total || total->read != own || !std::ranges::all_of(update.loops, is_on_site);
}

/// With no loops, an update is as parallel as it can be. A step still gives it teams, and on a GPU wide accesses.
bool gains_without_loops(Pipeline& pipeline, const Machine& machine, StageId id) {
    return !outer_reductions(pipeline, {pipeline.stage(id).value}).empty() ||
           (machine.is_gpu && estimate_free_points(pipeline, id) >= machine.busy_tiles * machine.threads);
}

/// Whether an update that rewrites all of its elements in each turn reads several rows of a stage that need not be
/// stored. Only a step's tiles can slide down that.
bool reads_stencil_of_stage(Pipeline& pipeline, StageId id) {
    const Stage update = pipeline.stage(id);
    if (update.variables.size() != update.rank || update.rank < 2) return false;
    const auto may_be_kept = [&](StageId read) {
        const auto changes_it = [&](StageId other) {
            return is_in_place(pipeline.stage(other)) && pipeline.stage(other).source == read;
        };
        return pipeline.stage(read).kind == StageKind::Pure && !pipeline.homes.contains(read) &&
               std::ranges::none_of(pipeline.order, changes_it);
    };
    std::unordered_map<StageId, Expr> first_rows;
    return std::ranges::any_of(accesses_in(pipeline, {update.value}), [&](const Access& access) {
        const graph::Node& read = pipeline[access.read];
        const size_t row = row_axis(pipeline, read.stage()).value_or(0);
        if (row == 0 || !may_be_kept(read.stage())) return false;
        const Expr place = read.operands[row - 1];
        const auto spans_rows = [&](const graph::Range& range) {
            return pipeline.algebra.depends_on(place, range.variable);
        };
        return std::ranges::any_of(access.ranges, spans_rows) ||
               first_rows.try_emplace(read.stage(), place).first->second != place;
    });
}

/// Whether a CPU does better with steps, though the update's own free variables fill its lanes.
bool gains_on_cpu(Pipeline& pipeline, StageId id) {
    const Stage& update = pipeline.stage(id);
    const auto grows = [&](Expr reduce) { return has_growing_range(pipeline, reduce, update.loops); };
    return !pipeline.scan_parts.contains(id) &&
           (reads_stencil_of_stage(pipeline, id) ||
            std::ranges::any_of(outer_reductions(pipeline, {update.value}), grows));
}

}  // namespace

void make_steps(Pipeline& pipeline, const Setting& setting) {
    const Machine& machine = setting.machine;
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& update = pipeline.stage(id);
        if (update.kind != StageKind::Update || update.loops.size() > kMostLoops || machine.has_one_core ||
            !setting.permissions.may_replace(pipeline, id, ".step") || needs_remainders(pipeline, id))
            continue;
        if ((update.loops.empty() ? gains_without_loops(pipeline, machine, id)
                                  : !has_own_parallelism(pipeline, machine, id)) ||
            (!machine.is_gpu && gains_on_cpu(pipeline, id)))
            Stepper(pipeline, machine, id).run();
    }
}

}  // namespace weft::transforms
