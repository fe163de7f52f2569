// A mask such as `abs(i - j) <= 5` or `j <= i` says what a range could. As a range it takes only the terms that count,
// and can become a window or a scan.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

using graph::Range;

class RangeNarrower {
  public:
    RangeNarrower(Pipeline& pipeline, StageId id)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          id_(id),
          known_(margins_within(pipeline.syms(pipeline.stage(id).variables), pipeline.region(id).box)) {}

    Expr narrow(Expr reduce) {
        const graph::Node node = pipeline_[reduce];
        auto term = as_filtered(pipeline_, node);
        if (!term || may_be_attention(node)) return reduce;
        std::vector<Range> ranges = node.ranges();
        for (Range& range : ranges) {
            Range narrowed = range;
            FilteredTerm rest = *term;
            std::erase_if(rest.tests, [&](Expr test) { return take_test(test, narrowed); });
            if (rest.tests.size() == term->tests.size()) continue;
            for (Expr* end : {&narrowed.begin, &narrowed.end}) *end = settle(pipeline_, *end, known_);
            if (!is_fixed(pipeline_, range) || !gains(range, narrowed, rest.guarded(pipeline_))) continue;
            range = narrowed;
            term = rest;
        }
        const bool is_changed = term->tests.size() < as_filtered(pipeline_, node).value().tests.size();
        return is_changed ? algebra_.exprs.reduce(node.reduction(), term->guarded(pipeline_), ranges, node.location)
                          : reduce;
    }

  private:
    /// Its reductions share one pass only if they keep one range, and a `select` may mask only some of them.
    bool may_be_attention(const graph::Node& reduce) const {
        const graph::Node& term = pipeline_[reduce.operands[0]];
        const auto has_exponential = [&](const Stage& stage) {
            bool found = false;
            if (stage.kind == StageKind::Pure)
                for_each_node(pipeline_, {stage.value},
                              [&](Expr part) { found = found || pipeline_[part].op == Op::Exp; });
            return found;
        };
        return term.op == Op::Select && term.immediate != kFiltered && is_float(term.type) &&
               std::ranges::any_of(pipeline_.entry.stages, has_exponential);
    }

    /// Narrows a range to where `margin` is at least 0, if its ends can say that in the stage's own variables.
    bool take_margin(Sym margin, Range& range) const {
        const int64_t sign = margin.linear().factor_of(range.variable);
        const Sym rest = margin - pipeline_.sym(range.variable) * sign;
        if (std::abs(sign) == 1 && is_of_stage(rest)) {
            if (sign > 0) range.begin = max(pipeline_.sym(range.begin), -rest).expr;
            if (sign < 0) range.end = min(pipeline_.sym(range.end), rest + 1).expr;
            return true;
        }
        for (const index::Term& term : std::vector(margin.linear().terms)) {
            const graph::Node node = pipeline_[term.atom];
            if (node.op != (term.factor > 0 ? Op::Min : Op::Max) || !algebra_.depends_on(term.atom, range.variable))
                continue;
            return std::ranges::all_of(node.operands, [&](Expr side) {
                return take_margin(margin + (pipeline_.sym(side) - pipeline_.sym(term.atom)) * term.factor, range);
            });
        }
        return false;
    }

    /// Whether it depends only on sizes and the stage's variables, and is sure to fit `i32`.
    bool is_of_stage(Sym end) const {
        const auto is_own = [&](Expr variable) {
            return std::ranges::count(pipeline_.stage(id_).variables, variable) > 0;
        };
        return algebra_.is_exact(end.expr) && std::ranges::all_of(algebra_.variables_of(end.expr), is_own) &&
               algebra_.range(end.expr).within({INT32_MIN + 1, INT32_MAX});
    }

    bool take_test(Expr test, Range& range) const {
        const Syms margins = facts_of(pipeline_, test);
        Range narrowed = range;
        if (margins.size() != 1 || !take_margin(margins[0], narrowed)) return false;
        range = narrowed;
        return true;
    }

    /// A triangle of terms that differ from one element to the next is better left masked, as a product.
    bool gains(const Range& whole, const Range& part, Expr term) const {
        constexpr double kLeastGain = 4;
        const Sym length = pipeline_.sym(part.end) - pipeline_.sym(part.begin);
        const auto moves_term = [&](Expr variable) { return algebra_.depends_on(term, variable); };
        return kLeastGain * static_cast<double>(algebra_.upper_bound(length)) <=
                   estimate_trips(pipeline_, id_, {whole}) ||
               std::ranges::none_of(algebra_.variables_of(length.expr), moves_term);
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    Syms known_;
};

}  // namespace

void narrow_masked_ranges(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : pipeline.order) {
        if (pipeline.stage(id).kind != StageKind::Pure || !setting.permissions.may_replace(pipeline, id, ".window"))
            continue;
        replace_reductions(pipeline, id, [&](Expr reduce) { return RangeNarrower(pipeline, id).narrow(reduce); });
    }
}

}  // namespace weft::transforms
