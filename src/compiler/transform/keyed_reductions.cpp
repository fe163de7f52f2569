// A reduction whose terms count only where two integers are equal would test every pair. If one of them is its own
// variable, only one step can pass. If one is an axis of its stage, each term goes to only one element.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

using graph::Range;
using graph::Reduction;

constexpr const char* kSuffix = ".bins";
constexpr int64_t kMostTests = 32;  // A vector makes so many about as fast as one lane follows a key.

/// Returns an integer as an index. One that `i32` cannot hold becomes the lowest that it can.
Sym as_coordinate(Pipeline& pipeline, Expr key) {
    index::Algebra& algebra = pipeline.algebra;
    const Type type = pipeline[key].type;
    if (type == Type::Index || algebra.range(key).within(index::Interval::of(Type::I32))) return pipeline.sym(key);
    const Expr narrow = algebra.cast(Type::I32, key);
    Expr fits = algebra.op(Op::Eq, {algebra.cast(type, narrow), key});
    if (is_unsigned(type))
        fits = algebra.op(Op::And, {fits, algebra.op(Op::Le, {algebra.exprs.integer(Type::I32, 0), narrow})});
    return pipeline.sym(algebra.op(Op::Select, {fits, narrow, algebra.exprs.constant(Scalar::lowest(Type::I32))}));
}

/// The one value of a variable for which a test can hold.
struct Solution {
    Sym place;       ///< Clamped to the variable's bounds.
    Expr holds = 0;  ///< The test at that place.
};

std::optional<Solution> solve(Pipeline& pipeline, Expr test, Expr variable, const Bounds& bounds) {
    index::Algebra& algebra = pipeline.algebra;
    const graph::Node node = pipeline[test];
    if (node.op != Op::Eq) return std::nullopt;
    const Type type = pipeline[node.operands[0]].type;
    const size_t own = algebra.depends_on(node.operands[0], variable) ? 0 : 1;
    const Expr key = node.operands[1 - own];
    if ((type != Type::Index && !is_integer(type)) || algebra.depends_on(key, variable)) return std::nullopt;
    const Sym side = pipeline.sym(node.operands[own]);
    const int64_t sign = side.linear().factor_of(variable);
    const Sym rest = side - pipeline.sym(variable) * sign;
    if (std::abs(sign) != 1 || algebra.depends_on(rest.expr, variable) || !algebra.is_exact(rest.expr))
        return std::nullopt;
    // The key is clamped before any arithmetic, which could overflow.
    const Sym one = rest + bounds.low * sign;
    const Sym other = rest + bounds.high * sign;
    const Sym inside = min(max(as_coordinate(pipeline, key), sign > 0 ? one : other), sign > 0 ? other : one);
    const Sym place = (inside - rest) * sign;
    index::Substitution at = {{variable, place.expr}};
    return Solution{place, algebra.substitute(test, at)};
}

/// Returns the reduction without a range of which only one step can pass.
std::optional<Expr> take_one_step(Pipeline& pipeline, const graph::Node& reduce, const FilteredTerm& term) {
    index::Algebra& algebra = pipeline.algebra;
    const std::vector<Range> ranges = reduce.ranges();
    for (size_t i = ranges.size(); i-- > 0;) {
        const Expr variable = ranges[i].variable;
        const Bounds bounds = {pipeline.sym(ranges[i].begin), pipeline.sym(ranges[i].end) - 1};
        const auto moves_with_it = [&](const Range& other) {
            return algebra.depends_on(other.begin, variable) || algebra.depends_on(other.end, variable);
        };
        if (!is_fixed(pipeline, ranges[i]) || algebra.upper_bound(bounds.extent()) <= kMostTests ||
            std::ranges::any_of(ranges, moves_with_it))
            continue;
        for (const Expr test : term.tests) {
            const auto solution = solve(pipeline, test, variable, bounds);
            if (!solution) continue;
            const Expr identity = term.identity;
            index::Substitution at = {{variable, solution->place.expr}};
            const Expr step = algebra.substitute(term.guarded(pipeline), at);
            std::vector<Range> others = ranges;
            others.erase(others.begin() + static_cast<ptrdiff_t>(i));
            const Op op = graph::combiner_of(reduce.reduction(), reduce.type);
            const Expr total = others.empty()
                                   ? algebra.op(op, graph::combiner_operands(op, reduce.type, identity, step))
                                   : algebra.exprs.reduce(reduce.reduction(), step, others, reduce.location);
            return algebra.rebuild({Op::If, reduce.type},
                                   {at_most(bounds.low, bounds.high), total, identity, bounds.extent().expr});
        }
    }
    return std::nullopt;
}

/// Returns the read of bins into which the terms are scattered, if keys choose among many elements of the stage `id`.
std::optional<Expr> scatter_by_keys(Pipeline& pipeline, const Machine& machine, StageId id, Expr reduce,
                                    FilteredTerm term) {
    constexpr double kLeastTerms = 1024;
    index::Algebra& algebra = pipeline.algebra;
    const graph::Node node = pipeline[reduce];
    const std::vector<Range> ranges = node.ranges();
    const auto is_counted = [&](const Range& range) { return is_fixed(pipeline, range); };
    // A GPU would add floats atomically, and so differently in each run. A CPU adds them in `f64`, in one order.
    const bool adds_floats = is_float(node.type) && node.reduction() == Reduction::Sum;
    if ((is_float(node.type) && (!adds_floats || machine.is_gpu || pipeline.strict_float || node.type != Type::F32)) ||
        (machine.is_gpu && !has_atomics(machine, node.type)) || !std::ranges::all_of(ranges, is_counted) ||
        estimate_trips(pipeline, id, ranges) < kLeastTerms)
        return std::nullopt;

    const Stage stage = pipeline.stage(id);
    Region region{.conditions = pipeline.region(id).conditions};
    Stage update{.kind = StageKind::Update, .loops = ranges};
    ExprList used;
    ExprList keyed;
    double bins = 1;
    for (size_t axis = 0; axis < stage.rank; ++axis) {
        const Expr variable = stage.variables[axis];
        if (!algebra.depends_on(reduce, variable)) continue;
        used.push_back(variable);
        const Bounds& bounds = region.box.emplace_back(pipeline.region(id).box[axis]);
        std::optional<Solution> solution;
        for (auto test = term.tests.begin(); !solution && test != term.tests.end(); ++test) {
            solution = solve(pipeline, *test, variable, bounds);
            if (solution) *test = solution->holds;
        }
        update.site.push_back(solution ? solution->place.expr : variable);
        (solution ? keyed : update.variables).push_back(variable);
        if (solution) bins *= static_cast<double>(algebra.upper_bound(bounds.extent()));
    }
    const Type type = adds_floats ? Type::F64 : node.type;
    const Expr value = term.guarded(pipeline);
    const auto is_still_needed = [&](Expr variable) {
        const auto needs_it = [&](Expr expr) { return algebra.depends_on(expr, variable); };
        return needs_it(value) || std::ranges::any_of(update.site, needs_it);
    };
    if (bins <= kMostTests || std::ranges::any_of(keyed, is_still_needed)) return std::nullopt;

    const StageId start = pipeline.add_pure(id, kSuffix, region, pipeline.variables_over(region.box, used),
                                            algebra.exprs.constant(graph::identity_of(node.reduction(), type)));
    update.name = pipeline.stage(start).name;
    update.type = type;
    update.rank = static_cast<uint32_t>(used.size());
    update.location = stage.location;
    update.source = start;
    for (size_t axis = 0; axis < used.size(); ++axis)
        update.computed_axes |= update.site[axis] == used[axis] ? 0 : 1U << axis;
    const Syms site = pipeline.syms(update.site);
    const StageId filled = pipeline.add(std::move(update), region, id);
    pipeline.stage(filled).value = algebra.op(graph::combiner_of(node.reduction(), type),
                                              {pipeline.read(filled, site), algebra.cast(type, value)});
    return algebra.cast(node.type, pipeline.read(filled, pipeline.syms(used)));
}

}  // namespace

void follow_keys(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind != StageKind::Pure || !setting.permissions.may_replace(pipeline, id, kSuffix))
            continue;
        replace_reductions(pipeline, id, [&](Expr reduce) {
            const graph::Node node = pipeline[reduce];
            const auto term = as_filtered(pipeline, node);
            if (!term) return reduce;
            const auto step = take_one_step(pipeline, node, *term);
            return step ? *step : scatter_by_keys(pipeline, setting.machine, id, reduce, *term).value_or(reduce);
        });
    }
}

}  // namespace weft::transforms
