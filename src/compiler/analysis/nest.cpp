#include "compiler/analysis/nest.h"

#include <algorithm>

#include "compiler/analysis/dependences.h"
#include "compiler/bounds/regions.h"

namespace weft {
namespace {

class Parter {
  public:
    Parter(Pipeline& pipeline, StageId id, const Stage& update, uint32_t is_carried)
        : pipeline_(pipeline), algebra_(pipeline.algebra), update_(update) {
        nest_.region = pipeline.region(id);
        nest_.is_parallel.resize(update_.rank);
        for (size_t i = 0; i < update_.loops.size(); ++i)
            ((is_carried >> i & 1U) != 0 ? nest_.carried : parallel_).push_back(update_.loops[i]);
    }

    std::optional<Nest> run(Syms margins) {
        std::ranges::copy(margins_of(pipeline_, update_.loops), std::back_inserter(margins));
        if (!widen_carried()) return std::nullopt;
        for (const graph::Range& loop : parallel_) {
            const auto hull = hull_of(loop);
            if (!hull) return std::nullopt;
            bounds_[loop.variable] = *hull;
        }
        Syms masks;
        for (const Sym margin : margins) {
            if (!narrow_by(margin)) masks.push_back(margin);
        }
        const Nest unplaced = nest_;
        bool is_box = true;
        for (size_t axis = 0; axis < update_.rank && is_box; ++axis) is_box = place(axis);
        if (!is_box || nest_.moved.size() != parallel_.size()) {
            nest_ = unplaced;
            if (!number_iterations()) return std::nullopt;
        }
        for (const Sym mask : masks) nest_.masks.push_back(algebra_.substitute(mask, nest_.moved));
        return std::move(nest_);
    }

  private:
    bool depends_on_free(Sym value) const {
        return std::ranges::any_of(update_.variables, [&](Expr free) { return algebra_.depends_on(value.expr, free); });
    }

    ExprList parallel_in(Sym value) const {
        ExprList found;
        for (const graph::Range& loop : parallel_) {
            if (algebra_.depends_on(value.expr, loop.variable)) found.push_back(loop.variable);
        }
        return found;
    }

    /// Returns the factor of the one parallel variable in `value`, if that is 1 or -1 and it stands nowhere else there.
    std::optional<int64_t> sign_in(Sym value, Expr variable) const {
        const int64_t sign = value.linear().factor_of(variable);
        const bool is_alone = std::abs(sign) == 1 && parallel_in(value - pipeline_.sym(variable) * sign).empty();
        return is_alone ? std::optional(sign) : std::nullopt;
    }

    std::optional<Bounds> hull_of(const graph::Range& loop) const {
        const auto last = std::ranges::find(update_.loops, loop.variable, &graph::Range::variable);
        Box free;
        for (const Expr variable : update_.variables) free.push_back(nest_.region.box[axis_of(update_, variable)]);
        const auto [low, high] =
            index::Spans(algebra_, update_.variables, free).over(loop.variable, {update_.loops.begin(), last + 1});
        return low && high ? std::optional(Bounds{*low, *high}) : std::nullopt;
    }

    bool widen_carried() {
        for (graph::Range& loop : nest_.carried) {
            if (parallel_in(pipeline_.sym(loop.begin)).empty() && parallel_in(pipeline_.sym(loop.end)).empty())
                continue;
            const auto hull = hull_of(loop);
            if (!hull) return false;
            loop = {loop.variable, hull->low.expr, (hull->high + 1).expr, loop.reversed};
        }
        return true;
    }

    /// Makes a margin a condition of the turn or a bound of one parallel loop, if it can.
    bool narrow_by(Sym margin) {
        const ExprList variables = parallel_in(margin);
        if (depends_on_free(margin)) return false;
        if (variables.empty()) {
            if (!implies(margins_of(pipeline_, nest_.carried), margin)) nest_.region.conditions.push_back(margin);
            return true;
        }
        const int64_t factor = margin.linear().factor_of(variables[0]);
        const Sym rest = margin - pipeline_.sym(variables[0]) * factor;
        if (!parallel_in(rest).empty()) return false;
        Bounds& bounds = bounds_[variables[0]];
        if (factor > 0) bounds.low = max(bounds.low, -(rest / factor));
        if (factor < 0) bounds.high = min(bounds.high, rest / -factor);
        return true;
    }

    bool place(size_t axis) {
        if (is_free(update_, axis)) {
            nest_.variables.push_back(update_.site[axis]);
            return true;
        }
        const Sym site = pipeline_.sym(update_.site[axis]);
        const ExprList variables = parallel_in(site);
        Bounds& bounds = nest_.region.box[axis];
        if (depends_on_free(site)) return false;
        if (variables.empty()) {
            bounds = {site, site};
            nest_.variables.push_back(algebra_.variable("i" + std::to_string(axis)).expr);
            return true;
        }
        const Expr variable = variables[0];
        const auto sign = sign_in(site, variable);
        if (!sign || nest_.moved.contains(variable)) return false;
        const Sym offset = site - pipeline_.sym(variable) * *sign;
        const Bounds& own = bounds_[variable];
        bounds = *sign > 0 ? Bounds{own.low + offset, own.high + offset} : Bounds{offset - own.high, offset - own.low};
        if (!implies(nest_.region.conditions, bounds.extent() - 1))
            nest_.region.conditions.push_back(bounds.extent() - 1);
        nest_.variables.push_back(pipeline_.variables_over({bounds}, {variable})[0]);
        nest_.moved[variable] = ((pipeline_.sym(nest_.variables.back()) - offset) * *sign).expr;
        nest_.is_parallel[axis] = true;
        return true;
    }

    /// Gives the parallel loops the last axes that are not free, whatever the site.
    bool number_iterations() {
        nest_.variables = update_.site;
        auto loop = parallel_.rbegin();
        for (size_t axis = update_.rank; axis-- > 0;) {
            if (is_free(update_, axis)) continue;
            Bounds& bounds = nest_.region.box[axis];
            nest_.is_parallel[axis] = loop != parallel_.rend();
            bounds =
                nest_.is_parallel[axis] ? bounds_[loop->variable] : Bounds{pipeline_.number(0), pipeline_.number(0)};
            nest_.variables[axis] =
                pipeline_.variables_over({bounds}, nest_.is_parallel[axis] ? ExprList{loop->variable} : ExprList{})[0];
            if (!nest_.is_parallel[axis]) continue;
            nest_.region.conditions.push_back(bounds.extent() - 1);
            nest_.moved[loop++->variable] = nest_.variables[axis];
        }
        for (const Expr place : update_.site)
            nest_.site.push_back(algebra_.substitute(pipeline_.sym(place), nest_.moved).expr);
        return loop == parallel_.rend();
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Stage& update_;
    std::vector<graph::Range> parallel_;
    std::unordered_map<Expr, Bounds> bounds_;  ///< Of each parallel loop's variable.
    Nest nest_;
};

}  // namespace

std::optional<Nest> part_loops(Pipeline& pipeline, StageId id, const Stage& update, uint32_t is_carried,
                               const Syms& margins) {
    return Parter(pipeline, id, update, is_carried).run(margins);
}

std::optional<Skewed> skew_loops(Pipeline& pipeline, const Stage& update, int64_t slope) {
    const auto [outer, inner] = std::pair(update.loops.end()[-2], update.loops.back());
    Skewed skewed{update, margins_of(pipeline, {inner}), time_of(pipeline, outer) * slope + time_of(pipeline, inner)};
    const auto [first, last] = index::Spans(pipeline.algebra).over(skewed.front.expr, {outer, inner});
    if (!first || !last) return std::nullopt;
    const Sym front = pipeline.algebra.variable("front");
    skewed.update.loops.end()[-2] = {front.expr, first->expr, (*last + 1).expr};
    skewed.update.loops.back() = outer;
    index::Substitution moved = {
        {inner.variable, ((front - time_of(pipeline, outer) * slope) * (inner.reversed ? -1 : 1)).expr}};
    for (Expr* expr : expressions_of(skewed.update)) *expr = pipeline.algebra.substitute(*expr, moved);
    for (Sym& margin : skewed.margins) margin = pipeline.sym(pipeline.algebra.substitute(margin.expr, moved));
    return skewed;
}

int64_t estimate_midway(Pipeline& pipeline, Sym value, const std::vector<graph::Range>& loops) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
        const Sym middle = (pipeline.sym(loop->begin) + pipeline.sym(loop->end)) / 2;
        value = pipeline.algebra.substitute(value, {{loop->variable, middle.expr}});
    }
    return pipeline.estimate(value);
}

}  // namespace weft
