// A resize written as one sum over both axes takes the product of its taps. If the weights and the places along one
// axis do not depend on the other, a pass for each takes only their sum.
#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

using graph::Range;

constexpr const char* kSuffix = ".window";

/// A sum in two passes. The last resamples one axis by one range, and the first does the rest, at each place along it.
struct Separation {
    size_t axis = 0;
    Range range;
    ExprList weights;  ///< The factors of the last pass.
    Expr place = 0;    ///< The subscript through which alone the other factors depend on the axis and the range.
    Bounds places;
    Expr source = 0;  ///< The variable that stands for it.
    Expr first_pass = 0;
    double cost = INFINITY;  ///< For each element of the stage.
};

class Separator {
  public:
    Separator(Pipeline& pipeline, StageId id)
        : pipeline_(pipeline), algebra_(pipeline.algebra), id_(id), stage_(pipeline.stage(id)) {}

    std::optional<Expr> separate(const graph::Node& sum) {
        constexpr double kLeastGain = 1.4;
        const std::vector<Range> ranges = sum.ranges();
        const graph::Node term = pipeline_[sum.operands[0]];
        const auto is_counted = [&](const Range& range) {
            return is_fixed(pipeline_, range) &&
                   proves_at_most(pipeline_.sym(range.begin) + 1, pipeline_.sym(range.end));
        };
        if (sum.reduction() != graph::Reduction::Sum || term.op != Op::Mul || ranges.size() < 2 ||
            (pipeline_.strict_float && is_float(sum.type)) || !std::ranges::all_of(ranges, is_counted))
            return std::nullopt;
        Separation best;
        for (size_t axis = 0; axis < stage_.rank; ++axis) {
            for (const Range& range : ranges) {
                const auto found = try_last_pass(sum, axis, range);
                if (found && found->cost < best.cost) best = *found;
            }
        }
        if (kLeastGain * best.cost > kGatherCost * estimate_trips(pipeline_, id_, ranges)) return std::nullopt;

        Region region = pipeline_.region(id_);
        region.box[best.axis] = best.places;
        ExprList variables = pipeline_.variables_over(region.box, stage_.variables);
        index::Substitution renamed = {{best.source, variables[best.axis]}};
        for (size_t axis = 0; axis < stage_.rank; ++axis) renamed[stage_.variables[axis]] = variables[axis];
        const StageId first = pipeline_.add_pure(id_, kSuffix, std::move(region), std::move(variables),
                                                 algebra_.substitute(best.first_pass, renamed));
        Syms at = pipeline_.syms(stage_.variables);
        at[best.axis] = pipeline_.sym(best.place);
        best.weights.push_back(pipeline_.read(first, at));
        return algebra_.exprs.reduce(sum.reduction(), multiply(pipeline_, best.weights, term), {best.range},
                                     sum.location);
    }

  private:
    static constexpr double kGatherCost = 4;  // Of a tap along the row, beside one across it.

    std::optional<Separation> try_last_pass(const graph::Node& sum, size_t axis, const Range& range) {
        const Expr variable = stage_.variables[axis];
        const auto is_own = [&](Expr expr) {
            const auto is_one = [&](Expr other) { return other == variable || other == range.variable; };
            return algebra_.depends_on(expr, range.variable) &&
                   std::ranges::all_of(algebra_.variables_of(expr), is_one);
        };
        Separation found{axis, range};
        ExprList others;
        for (const Expr factor : factors_of(pipeline_, sum.operands[0]))
            (is_own(factor) ? found.weights : others).push_back(factor);
        if (found.weights.empty() || others.empty()) return std::nullopt;
        const Expr rest = multiply(pipeline_, others, pipeline_[sum.operands[0]]);
        // A plain window has a transform of its own.
        if (slides_with(pipeline_, rest, range, variable) || !find_place(rest, is_own, found)) return std::nullopt;

        found.source = pipeline_.variables_over({found.places})[0];
        const Expr at_source = replace_in(pipeline_, rest, {{found.place, found.source}});
        if (algebra_.depends_on(at_source, variable) || algebra_.depends_on(at_source, range.variable))
            return std::nullopt;
        std::vector<Range> inner = sum.ranges();
        std::erase_if(inner, [&](const Range& other) { return other.variable == range.variable; });
        found.first_pass = algebra_.exprs.reduce(sum.reduction(), at_source, inner, sum.location);
        const double growth =
            pipeline_.estimate_points({found.places}) / pipeline_.estimate_points({pipeline_.region(id_).box[axis]});
        const bool is_row = axis == row_axis(pipeline_, id_);
        found.cost = growth * estimate_trips(pipeline_, id_, inner) * (is_row ? 1 : kGatherCost) +
                     estimate_trips(pipeline_, id_, {range}) * (is_row ? kGatherCost : 1);
        return found;
    }

    /// Looks for the subscript in a term that reads one array along the axis, so that its region gives the places.
    bool find_place(Expr rest, FunctionRef<bool(Expr)> is_own, Separation& found) {
        int count = 0;
        for (const Access& access : accesses_in(pipeline_, {rest})) {
            const graph::Node& read = pipeline_[access.read];
            const auto place = std::ranges::find_if(read.operands, is_own);
            if (place == read.operands.end() || !algebra_.depends_on(*place, stage_.variables[found.axis])) continue;
            count += access.conditions.empty() && std::ranges::count(read.operands, *place) == 1 ? 1 : 2;
            found.place = *place;
            found.places = pipeline_.region(read.stage()).box[place - read.operands.begin()];
        }
        return count == 1;
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    Stage stage_;
};

}  // namespace

void separate_resampling(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind != StageKind::Pure || setting.machine.has_one_core ||
            !setting.permissions.may_add(pipeline, id, kSuffix))
            continue;
        replace_reductions(pipeline, id, [&](Expr reduce) {
            return Separator(pipeline, id).separate(graph::Node(pipeline[reduce])).value_or(reduce);
        });
    }
}

}  // namespace weft::transforms
