#include "compiler/gradient/writers.h"

#include <algorithm>

#include "compiler/analysis/dependences.h"
#include "compiler/bounds/regions.h"

namespace weft::gradient {

Writers::Writers(Pipeline& pipeline, Stage update)
    : pipeline_(pipeline), algebra_(pipeline.algebra), update_(std::move(update)) {
    for (const graph::Range& loop : update_.loops) {
        const auto follows = [&](Expr place) {
            const Sym site = pipeline.sym(place);
            const int64_t factor = site.linear().factor_of(loop.variable);
            const Expr offset = (site - pipeline.sym(loop.variable) * factor).expr;
            const auto moves_it = [&](const graph::Range& other) {
                return algebra_.depends_on(offset, other.variable);
            };
            return factor != 0 && std::ranges::none_of(update_.loops, moves_it);
        };
        axes_.push_back(std::ranges::find_if(update_.site, follows) - update_.site.begin());
    }
}

bool Writers::are_unique() const {
    return std::ranges::count(axes_, update_.site.size()) == 0 &&
           std::ranges::all_of(update_.site, [&](Expr place) { return algebra_.is_exact(pipeline_.sym(place).expr); });
}

int64_t Writers::factor_of(size_t loop) const {
    return pipeline_.sym(update_.site[axes_[loop]]).linear().factor_of(update_.loops[loop].variable);
}

index::Substitution Writers::step_of(const ExprList& element) const {
    index::Substitution step;
    for (size_t i = 0; i < axes_.size(); ++i) {
        const Sym variable = pipeline_.sym(update_.loops[i].variable);
        const int64_t factor = factor_of(i);
        const Sym scaled =
            pipeline_.sym(element[axes_[i]]) - (pipeline_.sym(update_.site[axes_[i]]) - variable * factor);
        step[variable.expr] = ((factor < 0 ? -scaled : scaled) / std::abs(factor)).expr;
    }
    return step;
}

Expr Writers::writes(const ExprList& element, bool only_later) const {
    index::Substitution step = step_of(element);
    for (const Expr variable : update_.variables) step[variable] = element[axis_of(update_, variable)];
    Expr holds = algebra_.boolean(true);
    const auto require = [&](Expr condition) { holds = algebra_.op(Op::And, {holds, condition}); };
    for (const Sym margin : margins_of(pipeline_, update_.loops))
        require(all_hold(pipeline_, {algebra_.substitute(margin, step)}));
    for (size_t axis = 0; axis < element.size(); ++axis) {
        const Sym site = algebra_.substitute(pipeline_.sym(update_.site[axis]), step);
        require(algebra_.op(Op::Eq, {site.expr, pipeline_.sym(element[axis]).expr}));
    }
    Expr is_later = algebra_.boolean(true);
    for (auto loop = update_.loops.rbegin(); loop != update_.loops.rend() && only_later; ++loop) {
        const Sym now = time_of(pipeline_, *loop);
        const Sym then = algebra_.substitute(now, step);
        is_later = algebra_.op(Op::And, {at_most(now, then), algebra_.op(Op::Or, {at_most(now + 1, then), is_later})});
    }
    require(is_later);
    return holds;
}

Ranges Writers::in_order(const Ranges& axes) const {
    Ranges ordered;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (!is_free(update_, axis) && std::ranges::count(axes_, axis) == 0) ordered.push_back(axes[axis]);
    }
    for (size_t i = 0; i < axes_.size(); ++i)
        ordered.emplace_back(axes[axes_[i]]).reversed = update_.loops[i].reversed != (factor_of(i) < 0);
    return ordered;
}

}  // namespace weft::gradient
