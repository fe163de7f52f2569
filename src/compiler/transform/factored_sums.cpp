// In a sum of products, such as a chain of matrices written as one sum, the factors that depend on one range may not
// depend on all the other variables. Their sum along it is then worth a stage.
#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

using graph::Range;

constexpr const char* kSuffix = ".invariant";

/// A sum over one range first, and then over the others.
struct Factoring {
    Range range;
    Expr inner = 0;  ///< The product of the factors that depend on it.
    ExprList outer;
    ExprList variables;  ///< Those others on which `inner` depends.
    Box box;
    double terms = INFINITY;  ///< Of both sums.
};

class SumFactoriser {
  public:
    SumFactoriser(Pipeline& pipeline, StageId id) : pipeline_(pipeline), algebra_(pipeline.algebra), id_(id) {}

    void run() {
        replace_reductions(pipeline_, id_, [&](Expr reduce) { return factorise(reduce); });
    }

  private:
    Expr factorise(Expr reduce) {
        constexpr double kLeastGain = 3;
        constexpr double kLeastTerms = 1 << 16;
        const graph::Node sum = pipeline_[reduce];
        const auto is_counted = [&](const Range& range) { return is_fixed(pipeline_, range); };
        if (sum.op != Op::Reduce || sum.reduction() != graph::Reduction::Sum ||
            pipeline_[sum.operands[0]].op != Op::Mul || (pipeline_.strict_float && is_float(sum.type)) ||
            !std::ranges::all_of(sum.ranges(), is_counted))
            return reduce;
        Factoring best;
        for (const Range& range : sum.ranges()) {
            if (Factoring found = take_first(reduce, range); found.terms < best.terms) best = std::move(found);
        }
        const double terms = count_results(reduce) * estimate_trips(pipeline_, id_, sum.ranges());
        return terms >= kLeastTerms && kLeastGain * best.terms <= terms ? apply(sum, best) : reduce;
    }

    /// Another transform sees to the axes on which a reduction does not depend at all.
    double count_results(Expr reduce) const {
        double points = 1;
        for (size_t axis = 0; axis < pipeline_.stage(id_).rank; ++axis) {
            if (algebra_.depends_on(reduce, pipeline_.stage(id_).variables[axis]))
                points *= pipeline_.estimate_points({pipeline_.region(id_).box[axis]});
        }
        return points;
    }

    /// Returns the elements of the largest array that the sum reads or defines.
    double largest_array(Expr reduce) const {
        double points = count_results(reduce);
        for (const Access& access : accesses_in(pipeline_, {reduce}))
            points = std::max(points, pipeline_.estimate_points(pipeline_.region(pipeline_[access.read].stage()).box));
        return points;
    }

    Factoring take_first(Expr reduce, const Range& range) const {
        constexpr double kMostGrowth = 8;
        const graph::Node sum = pipeline_[reduce];
        Factoring found{range};
        ExprList inner;
        for (const Expr factor : factors_of(pipeline_, sum.operands[0]))
            (algebra_.depends_on(factor, range.variable) ? inner : found.outer).push_back(factor);
        if (inner.empty() || found.outer.empty()) return {};
        found.inner = multiply(pipeline_, inner, pipeline_[sum.operands[0]]);
        const auto add_axis = [&](Expr variable, const Bounds& bounds) {
            if (variable == range.variable || !algebra_.depends_on(found.inner, variable)) return;
            found.variables.push_back(variable);
            found.box.push_back(bounds);
        };
        // The stage's last axis stays last, for the lanes.
        const Stage& stage = pipeline_.stage(id_);
        const Box& own = pipeline_.region(id_).box;
        for (size_t axis = 0; axis + 1 < stage.rank; ++axis) add_axis(stage.variables[axis], own[axis]);
        for (const Range& other : sum.ranges())
            add_axis(other.variable, {pipeline_.sym(other.begin), pipeline_.sym(other.end) - 1});
        if (stage.rank > 0) add_axis(stage.variables.back(), own.back());
        const double points = pipeline_.estimate_points(found.box);
        if (found.box.size() > 8 || points > kMostGrowth * largest_array(reduce)) return {};
        const double length = std::max(estimate_trips(pipeline_, id_, {range}), 1.0);
        found.terms = points * length + count_results(reduce) * estimate_trips(pipeline_, id_, sum.ranges()) / length;
        return found;
    }

    Expr apply(const graph::Node& sum, Factoring factoring) {
        const auto length_of = [&](const Range& range) {
            return pipeline_.sym(range.end) - pipeline_.sym(range.begin);
        };
        std::vector<Range> others = sum.ranges();
        Region region{factoring.box, pipeline_.region(id_).conditions};
        for (const Range& range : others) region.conditions.push_back(length_of(range) - 1);
        std::erase_if(others, [&](const Range& range) { return range.variable == factoring.range.variable; });

        const ExprList variables = pipeline_.variables_over(region.box, factoring.variables);
        index::Substitution renamed;
        for (size_t axis = 0; axis < variables.size(); ++axis) renamed[factoring.variables[axis]] = variables[axis];
        const Expr first = algebra_.exprs.reduce(sum.reduction(), algebra_.substitute(factoring.inner, renamed),
                                                 {factoring.range}, sum.location);
        const StageId added = pipeline_.add_pure(id_, kSuffix, std::move(region), variables, first);
        SumFactoriser(pipeline_, added).run();

        factoring.outer.push_back(pipeline_.read(added, pipeline_.syms(factoring.variables)));
        const Expr term = multiply(pipeline_, factoring.outer, pipeline_[sum.operands[0]]);
        // With no terms the sum is 0, whatever the other factors are.
        const Sym length = length_of(factoring.range);
        const Expr has_terms = at_most(pipeline_.number(1), length);
        if (others.empty()) {
            return algebra_.rebuild({Op::If, sum.type}, {has_terms, algebra_.exprs.unfused(term),
                                                         algebra_.exprs.integer(sum.type, 0), length.expr});
        }
        others[0].end = select(has_terms, pipeline_.sym(others[0].end), pipeline_.sym(others[0].begin)).expr;
        return factorise(algebra_.exprs.reduce(sum.reduction(), term, others, sum.location));
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
};

}  // namespace

void factorise_sums(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind == StageKind::Pure && !setting.machine.has_one_core &&
            setting.permissions.may_replace(pipeline, id, kSuffix))
            SumFactoriser(pipeline, id).run();
    }
}

}  // namespace weft::transforms
