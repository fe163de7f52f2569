// In a factorisation or a triangular solve, each turn reduces over all the turns before it. The terms that are final
// at the start of a stretch of turns can be reduced for the whole stretch at once, and that is a product.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/nest.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/analysis/stretches.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".ahead";

class AheadReducer {
  public:
    AheadReducer(Pipeline& pipeline, StageId stepped)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          stepped_(stepped),
          steps_(pipeline.stage(stepped).steps),
          loops_(pipeline.stage(stepped).loops),
          loop_(loops_.back()),
          turn_(pipeline.sym(loop_.variable)),
          sign_(loop_.reversed ? -1 : 1),
          elapsed_(turns_into_stretch(pipeline, loop_)) {}

    void run() {
        const auto writes_own_box = [&](StageId step) {
            return pipeline_.steps.at(step).is_in_place && !pipeline_.is_displaced(step);
        };
        if (!std::ranges::all_of(steps_, writes_own_box)) return;
        for (const StageId step : steps_) {
            for (const Expr reduce : outer_reductions(pipeline_, {pipeline_.stage(step).value})) split(step, reduce);
        }
    }

  private:
    /// A step for the first turn of each stretch. Along `axis` it has a place for each of the stretch's turns.
    struct Ahead {
        size_t axis = 0;
        Region region;
        ExprList variables;
        Sym served;  ///< The turn that an element is for.
        Expr value = 0;
    };

    /// A step's reduction.
    struct Use {
        StageId step = 0;
        Expr reduce = 0;
    };

    bool moves(Expr expr) const { return algebra_.depends_on(expr, loop_.variable); }

    /// Returns the place of the turn that comes `elapsed` after the stretch's first, in the order of memory.
    Sym place_after(Sym elapsed) const { return loop_.reversed ? -elapsed + (kStretch - 1) : elapsed; }

    /// Returns the terms that a range has gained since the stretch began, if it gains one in each turn.
    std::optional<graph::Range> late_part(const graph::Range& range) const {
        const Sym begin = pipeline_.sym(range.begin);
        const Sym end = pipeline_.sym(range.end);
        if (!moves(begin.expr) && !moves((end - turn_ * sign_).expr))
            return graph::Range{range.variable, max(begin, end - elapsed_).expr, end.expr};
        if (!moves(end.expr) && !moves((begin + turn_ * sign_).expr))
            return graph::Range{range.variable, begin.expr, min(end, begin + elapsed_).expr};
        return std::nullopt;
    }

    /// Whether the turns share an operand, and so gain a product's reuse, or lanes that run along memory.
    bool repays(StageId step, Expr reduce) const {
        constexpr double kLeastPoints = 16;
        const Expr term = pipeline_[reduce].ranges()[0].variable;
        bool is_shared = false;
        bool is_strided = false;
        for (const Access& access : accesses_in(pipeline_, {reduce})) {
            if (!algebra_.depends_on(access.read, term)) continue;
            is_shared = is_shared || !moves(access.read);
            is_strided = is_strided || moves(pipeline_[access.read].operands.back());
        }
        return is_shared && (is_strided || pipeline_.estimate_points(pipeline_.region(step).box) >= kLeastPoints);
    }

    /// Returns the same reduction in other steps of the same column or row, as at the pivot of a factorisation.
    std::vector<Use> find_neighbours(StageId step, Expr reduce) const {
        const Box& own = pipeline_.region(step).box;
        const auto along = std::ranges::find_if(own, [&](const Bounds& bounds) { return follows_turn(bounds); });
        const graph::Range range = pipeline_[reduce].ranges()[0];
        std::vector<Use> found;
        for (const StageId other : steps_) {
            const Box& box = pipeline_.region(other).box;
            if (other == step || along == own.end() || box[along - own.begin()] != *along) continue;
            const Stage& stage = pipeline_.stage(other);
            Point point = pipeline_.syms(stage.variables);
            for (size_t axis = 0; axis < box.size(); ++axis)
                point[axis] = box[axis].low == box[axis].high ? box[axis].low : point[axis];
            const Expr there = at_point(pipeline_, pipeline_.stage(step), reduce, point);
            for (const Expr its : outer_reductions(pipeline_, {stage.value})) {
                const graph::Range own_range = pipeline_[its].ranges()[0];
                if (own_range.begin == range.begin && own_range.end == range.end &&
                    at_point(pipeline_, stage, its, point) == there)
                    found.push_back({other, its});
            }
        }
        return found;
    }

    bool follows_turn(const Bounds& bounds) const { return bounds.low == bounds.high && moves(bounds.low.expr); }

    /// The first of `uses` gives the value, and all of them the box.
    std::optional<Ahead> draw_ahead(const std::vector<Use>& uses) const {
        const auto [step, reduce] = uses[0];
        Region own = pipeline_.region(step);
        for (const Use& use : uses) own.box = hull(own.box, pipeline_.region(use.step).box);
        const auto along = std::ranges::find_if(own.box, [&](const Bounds& bounds) { return follows_turn(bounds); });
        if (along == own.box.end()) return std::nullopt;
        const Sym left = loop_.reversed ? turn_ - pipeline_.sym(loop_.begin) : pipeline_.sym(loop_.end) - 1 - turn_;
        const Sym last = min(left, pipeline_.number(kStretch - 1));
        const Sym other = algebra_.variable("other", algebra_.range(loop_.variable));
        index::Spans in_stretch(algebra_, {other.expr},
                                {loop_.reversed ? Bounds{turn_ - last, turn_} : Bounds{turn_, turn_ + last}});

        Ahead ahead{static_cast<size_t>(along - own.box.begin()), {own.box, pipeline_.region(stepped_).conditions}};
        ahead.region.conditions.push_back(-elapsed_);
        for (size_t axis = 0; axis < own.box.size(); ++axis) {
            Bounds& bounds = ahead.region.box[axis];
            if (axis == ahead.axis) {
                bounds = {place_after(pipeline_.number(0)), place_after(last)};
                if (loop_.reversed) std::swap(bounds.low, bounds.high);
                continue;
            }
            const auto low = in_stretch.of(at_turn(bounds.low, other).expr).low;
            const auto high = in_stretch.of(at_turn(bounds.high, other).expr).high;
            if (!low || !high) return std::nullopt;
            bounds = {*low, *high};
            if (!implies(ahead.region.conditions, bounds.extent() - 1))
                ahead.region.conditions.push_back(bounds.extent() - 1);
        }

        const ExprList& variables = pipeline_.stage(step).variables;
        ahead.variables = pipeline_.variables_over(ahead.region.box, variables);
        ahead.served = turn_ + place_after(pipeline_.sym(ahead.variables[ahead.axis])) * sign_;
        index::Substitution moved = {{loop_.variable, ahead.served.expr}};
        for (size_t axis = 0; axis < variables.size(); ++axis)
            moved[variables[axis]] =
                axis == ahead.axis ? at_turn(along->low, ahead.served).expr : ahead.variables[axis];
        const graph::Node node = pipeline_[reduce];
        ahead.value =
            algebra_.exprs.reduce(node.reduction(), algebra_.substitute(node.operands[0], moved), node.ranges());
        return ahead;
    }

    Sym at_turn(Sym value, Sym turn) const { return algebra_.substitute(value, {{loop_.variable, turn.expr}}); }

    /// Whether a read finds its stage computed there. The new step's box may hold points that no turn has.
    bool stays_inside(const Access& access, const Syms& known) const {
        const Region& region = pipeline_.stored_region(pipeline_[access.read].stage());
        Syms needed = margins_within(pipeline_.syms(pipeline_[access.read].operands), region.box);
        needed.insert(needed.end(), region.conditions.begin(), region.conditions.end());
        return std::ranges::all_of(needed, [&](Sym margin) { return follows_from(known, margin); });
    }

    /// Whether a step may write what a read takes, between the stretch's start and the turn that it serves.
    bool may_be_stale(const Access& access, Syms known, Sym served) const {
        if (pipeline_[access.read].stage() != stepped_) return false;
        const Sym writing = algebra_.variable("other", algebra_.range(loop_.variable));
        known.insert(known.end(), {(writing - turn_) * sign_, (served - writing) * sign_});
        return std::ranges::any_of(steps_, [&](StageId writer) {
            Box written = pipeline_.region(writer).box;
            for (Bounds& bounds : written) bounds = {at_turn(bounds.low, writing), at_turn(bounds.high, writing)};
            index::Constraints meeting{.margins =
                                           margins_within(pipeline_.syms(pipeline_[access.read].operands), written)};
            meeting.margins.insert(meeting.margins.end(), known.begin(), known.end());
            return may_hold(algebra_, meeting);
        });
    }

    bool is_safe(const Ahead& ahead) const {
        return std::ranges::all_of(accesses_in(pipeline_, {ahead.value}, loops_), [&](const Access& access) {
            Syms known = margins_within(pipeline_.syms(ahead.variables), ahead.region.box);
            for (const Syms& more :
                 {margins_of(pipeline_, access.ranges), access.conditions, pipeline_.region(stepped_).conditions})
                known.insert(known.end(), more.begin(), more.end());
            return stays_inside(access, known) && !may_be_stale(access, known, ahead.served);
        });
    }

    /// Returns the box that holds a region in every turn.
    std::optional<Region> over_all_turns(const Box& box) const {
        Region held{{}, pipeline_.region(stepped_).conditions};
        for (const Bounds& bounds : box) {
            const auto low = index::Spans(algebra_).over(bounds.low.expr, loops_).low;
            const auto high = index::Spans(algebra_).over(bounds.high.expr, loops_).high;
            if (!low || !high) return std::nullopt;
            held.box.push_back({*low, *high});
        }
        return held;
    }

    void split(StageId step, Expr reduce) {
        const graph::Node node = pipeline_[reduce];
        if (!has_growing_range(pipeline_, reduce, loops_) || !repays(step, reduce)) return;
        const graph::Range range = node.ranges()[0];
        const auto is_in_range = [&](Expr variable) {
            return algebra_.depends_on(range.begin, variable) || algebra_.depends_on(range.end, variable);
        };
        if (!late_part(range) || std::ranges::any_of(pipeline_.stage(step).variables, is_in_range)) return;
        std::vector<Use> uses = find_neighbours(step, reduce);
        uses.insert(uses.begin(), {step, reduce});
        auto ahead = draw_ahead(uses);
        if (uses.size() > 1 && !(ahead && is_safe(*ahead))) {
            uses.resize(1);
            ahead = draw_ahead(uses);
        }
        if (!ahead || !is_safe(*ahead)) return;
        Box places = ahead->region.box;
        places[ahead->axis] = {pipeline_.number(0), pipeline_.number(kStretch - 1)};
        const auto held = over_all_turns(places);
        if (!held) return;

        const StageId early = add_first_step(*ahead);
        pipeline_.stored_regions[early] = *held;
        for (const Use& use : uses) take_early_terms(use, early, ahead->axis);

        // The scheduler should see a turn in the middle of its stretch.
        const int64_t likely = pipeline_.estimate(turn_ + (-elapsed_ + kStretch / 2) * sign_);
        std::erase_if(pipeline_.guesses, [&](const auto& remembered) { return moves(remembered.first); });
        pipeline_.guesses[loop_.variable] = pipeline_.number(likely).expr;
    }

    /// Leaves a reduction only its late terms, and reads the total of the others from `early`.
    void take_early_terms(const Use& use, StageId early, size_t axis) {
        const graph::Node node = pipeline_[use.reduce];
        Stage& stage = pipeline_.stage(use.step);
        Syms at = pipeline_.syms(stage.variables);
        at[axis] = place_after(elapsed_);
        const graph::Range late = late_part(node.ranges()[0]).value();
        const Expr rest = settle(pipeline_, algebra_.exprs.reduce(node.reduction(), node.operands[0], {late}),
                                 margins_of(pipeline_, loops_));
        const Expr total = algebra_.op(combiner_of(node.reduction(), node.type), {pipeline_.read(early, at), rest});
        stage.value = replace_in(pipeline_, stage.value, {{use.reduce, total}});
    }

    StageId add_first_step(const Ahead& ahead) {
        const StageId id = pipeline_.add_pure(stepped_, kSuffix, ahead.region, ahead.variables, ahead.value);
        pipeline_.steps[id] = {stepped_, false};
        std::erase(pipeline_.order, id);
        pipeline_.order.insert(std::ranges::find(pipeline_.order, steps_[0]), id);
        std::vector<StageId>& all = pipeline_.stage(stepped_).steps;
        all.insert(std::ranges::find(all, steps_[0]), id);
        return id;
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId stepped_;
    std::vector<StageId> steps_;  ///< Those that it had.
    std::vector<graph::Range> loops_;
    graph::Range loop_;  ///< The innermost.
    Sym turn_;
    int64_t sign_;
    Sym elapsed_;  ///< The turns since the stretch began.
};

/// A GPU gains only if one launch takes a whole stretch, for which the plan must count the turns and know their size.
bool suits_kernel_loop(Pipeline& pipeline, StageId id) {
    const Box& box = pipeline.region(id).box;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        if (!is_free(pipeline.stage(id), axis) && !box[axis].extent().number()) return false;
    }
    return can_turn_in_plan(pipeline, id);
}

}  // namespace

bool has_growing_range(Pipeline& pipeline, Expr reduce, const std::vector<graph::Range>& loops) {
    const graph::Node node = pipeline[reduce];
    const bool may_regroup = !is_float(node.type) || !(pipeline.strict_float || node.is_in_order());
    if (loops.empty() || node.ranges().size() != 1 || node.type == Type::Bool || !may_regroup ||
        node.reduction() == graph::Reduction::ArgMin || node.reduction() == graph::Reduction::ArgMax)
        return false;
    const Sym length = pipeline.sym(node.ranges()[0].end) - pipeline.sym(node.ranges()[0].begin);
    return pipeline.algebra.is_exact(length.expr) && pipeline.algebra.depends_on(length.expr, loops.back().variable) &&
           estimate_midway(pipeline, length, loops) >= kStretch;
}

void reduce_ahead(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& stage = pipeline.stage(id);
        if (setting.machine.is_gpu && stage.kind == StageKind::Stepped && !suits_kernel_loop(pipeline, id)) continue;
        // One task takes the turns that a plan cannot count, and the lines would lose their threads.
        if (stage.kind == StageKind::Stepped && !stage.loops.empty() &&
            (stage.variables.empty() || can_turn_in_plan(pipeline, id)) &&
            setting.permissions.may_add(pipeline, id, kSuffix))
            AheadReducer(pipeline, id).run();
    }
}

}  // namespace weft::transforms
