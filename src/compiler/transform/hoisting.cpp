#include <algorithm>
#include <utility>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".invariant";
constexpr int64_t kMostShortTerms = 32;

class Hoister {
  public:
    Hoister(Pipeline& pipeline, StageId id) : pipeline_(pipeline), algebra_(pipeline.algebra), id_(id) {}

    void run() {
        if (pipeline_.stage(id_).kind == StageKind::Pure) hoist_from_blocks();
        const Stage stage = pipeline_.stage(id_);
        is_product_ = find_large_product(pipeline_, id_, stage).has_value();
        const Expr value = hoist_in(stage.value, stage.loops);
        pipeline_.stage(id_).value = value;
    }

  private:
    /// Returns the size of the blocks along an axis within which `reduce` has one value, or 1.
    int64_t block_along(Expr reduce, Expr variable) const {
        int64_t size = 1;
        for_each_node(pipeline_, {reduce}, [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            if (node.type == Type::Index && (node.op == Op::Div || node.op == Op::Rem) && node.operands[0] == variable)
                size = std::max(size, pipeline_.sym(node.operands[1]).number().value_or(1));
        });
        if (size == 1 || size > algebra_.range(variable).high) return 1;
        const Sym within = algebra_.variable("within", {0, size - 1});
        const index::Interval range = algebra_.range((pipeline_.sym(variable) / size).expr);
        index::Substitution split = {{variable, (algebra_.variable("block", range) * size + within).expr}};
        return algebra_.depends_on(algebra_.substitute(reduce, split), within.expr) ? 1 : size;
    }

    /// Gives a reduction that is the same for each block of elements, such as a block's scale, a stage of the blocks.
    void hoist_from_blocks() {
        constexpr double kLeastWork = 32;  // That a block would repeat.
        const Stage stage = pipeline_.stage(id_);
        index::Substitution replaced;
        for (const Expr reduce : outer_reductions(pipeline_, {stage.value})) {
            Region region{.conditions = pipeline_.region(id_).conditions};
            ExprList used;
            Syms at;
            std::vector<int64_t> sizes;
            double repeats = 1;
            for (size_t axis = 0; axis < stage.rank; ++axis) {
                if (!algebra_.depends_on(reduce, stage.variables[axis])) continue;
                const Bounds bounds = pipeline_.region(id_).box[axis];
                const int64_t size = sizes.emplace_back(block_along(reduce, stage.variables[axis]));
                used.push_back(stage.variables[axis]);
                region.box.push_back({bounds.low / size, bounds.high / size});
                at.push_back(pipeline_.sym(used.back()) / size);
                repeats *= static_cast<double>(size);
            }
            if ((repeats - 1) * estimate_trips(pipeline_, id_, pipeline_[reduce].ranges()) < kLeastWork) continue;
            const ExprList variables = pipeline_.variables_over(region.box, used);
            index::Substitution first;
            for (size_t axis = 0; axis < used.size(); ++axis)
                first[used[axis]] = (pipeline_.sym(variables[axis]) * sizes[axis]).expr;
            const StageId added =
                pipeline_.add_pure(id_, kSuffix, std::move(region), variables, algebra_.substitute(reduce, first));
            Hoister(pipeline_, added).run();
            replaced[reduce] = pipeline_.read(added, at);
        }
        if (!replaced.empty()) pipeline_.stage(id_).value = replace_in(pipeline_, stage.value, std::move(replaced));
    }

    /// `around` are the loops and reductions in which `root` stands.
    Expr hoist_in(Expr root, const std::vector<graph::Range>& around) {
        index::Substitution replaced;
        std::unordered_set<Expr> seen;
        if (!is_product_) hoist_functions(root, around, seen, replaced);
        if (!replaced.empty()) root = replace_in(pipeline_, root, std::exchange(replaced, {}));
        for (const Expr reduce : outer_reductions(pipeline_, {root})) {
            if (const auto read = is_long(reduce)
                                      ? hoist(reduce, around, is_hidden(reduce, around) || runs_along(reduce, around))
                                      : std::nullopt) {
                replaced[reduce] = *read;
                continue;
            }
            const graph::Node node = pipeline_[reduce];
            std::vector<graph::Range> inside = around;
            std::ranges::copy(node.ranges(), std::back_inserter(inside));
            ExprList operands = node.operands;
            operands[0] = hoist_in(operands[0], inside);
            if (operands != node.operands) replaced[reduce] = algebra_.rebuild(node, std::move(operands));
        }
        return replaced.empty() ? root : replace_in(pipeline_, root, std::move(replaced));
    }

    /// Finds the largest costly parts, outside reductions and guarded arms, that fit a small table and are repeated
    /// very often: an angle's sine, or the weights of a column.
    void hoist_functions(Expr expr, const std::vector<graph::Range>& around, std::unordered_set<Expr>& seen,
                         index::Substitution& replaced) {
        constexpr double kLeastCost = 20;
        constexpr double kLeastRepeats = 256;
        constexpr double kLargestTable = 1 << 18;
        const graph::Node node = pipeline_[expr];
        if (!seen.insert(expr).second || node.op == Op::Reduce || node.op == Op::If || node.type == Type::Index) return;
        const Stage& stage = pipeline_.stage(id_);
        double entries = 1;
        double repeats = 1;
        bool is_constant = true;  // Once the short ranges are written out.
        const auto add_axis = [&](Expr variable, const Bounds& bounds, bool is_short) {
            const bool is_used = algebra_.depends_on(expr, variable);
            (is_used ? entries : repeats) *= pipeline_.estimate_points({bounds});
            is_constant = is_constant && (!is_used || is_short);
        };
        for (const Expr variable : stage.variables)
            add_axis(variable, pipeline_.region(id_).box[axis_of(stage, variable)], false);
        for (const graph::Range& range : around) {
            const Bounds bounds = {pipeline_.sym(range.begin), pipeline_.sym(range.end) - 1};
            add_axis(range.variable, bounds, algebra_.upper_bound(bounds.extent()) <= kMostShortTerms);
        }
        if (is_constant) return;
        if (is_float(node.type) && !node.is_fusible() && repeats > kLeastRepeats && entries <= kLargestTable &&
            outer_reductions(pipeline_, {expr}).empty()) {
            if (count_operations(expr, 1) < kLeastCost) return;
            // Where its parts of fewer axes hold most of the cost, smaller tables of those will do.
            const bool is_own = count_operations(expr, algebra_.variables_of(expr).size()) >= kLeastCost / 2;
            if (const auto read = is_own ? hoist(expr, around) : std::nullopt) {
                replaced[expr] = *read;
                return;
            }
        }
        for (const Expr operand : node.operands) hoist_functions(operand, around, seen, replaced);
    }

    /// Of the parts that depend on at least so many variables.
    double count_operations(Expr root, size_t variables) const {
        double cost = 0;
        for_each_node(pipeline_, {root}, [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            if (is_float(node.type) && algebra_.variables_of(expr).size() >= variables)
                cost += cost_of_operation(pipeline_, node);
        });
        return cost;
    }

    /// Short ones are written out later, and then shared like any other expression.
    bool is_long(Expr reduce) {
        double terms = 1;
        for (const graph::Range& range : pipeline_[reduce].ranges())
            terms *= static_cast<double>(algebra_.upper_bound(pipeline_.sym(range.end) - pipeline_.sym(range.begin)));
        return terms > kMostShortTerms;
    }

    /// Whether a reduction stands in another that has so few results that nothing would share out its work, as the
    /// rows' sums do in a matrix norm.
    bool is_hidden(Expr reduce, const std::vector<graph::Range>& around) {
        constexpr double kMostResults = 8;
        constexpr double kLeastTerms = 128;
        return pipeline_.stage(id_).kind == StageKind::Pure && around.size() == 1 &&
               estimate_free_points(pipeline_, id_) <= kMostResults &&
               estimate_trips(pipeline_, id_, pipeline_[reduce].ranges()) >= kLeastTerms;
    }

    /// Whether a reduction grows or slides with the range around it, so that as a stage it can be a scan or a window.
    /// That stage must be no larger than what it reads.
    bool runs_along(Expr reduce, const std::vector<graph::Range>& around) {
        const graph::Node node = pipeline_[reduce];
        if (pipeline_.stage(id_).kind != StageKind::Pure || around.empty() || node.ranges().size() != 1 ||
            node.reduction() == graph::Reduction::Product || node.reduction() >= graph::Reduction::ArgMin ||
            (pipeline_.strict_float && is_float(node.type)))
            return false;
        const graph::Range own = node.ranges()[0];
        const Sym outer = pipeline_.sym(around.back().variable);
        const auto follows = [&](Expr end) { return algebra_.is_fixed((pipeline_.sym(end) - outer).expr); };
        const bool grows =
            !algebra_.depends_on(node.operands[0], outer.expr) &&
            ((algebra_.is_fixed(own.begin) && follows(own.end)) || (algebra_.is_fixed(own.end) && follows(own.begin)));
        const bool slides = is_fixed(pipeline_, own) && slides_with(pipeline_, node.operands[0], own, outer.expr);
        const double points = estimate_free_points(pipeline_, id_) * estimate_trips(pipeline_, id_, around);
        const auto is_as_large = [&](const Access& access) {
            return 2 * pipeline_.estimate_points(pipeline_.region(pipeline_[access.read].stage()).box) >= points;
        };
        return (grows || slides) && std::ranges::any_of(accesses_in(pipeline_, {reduce}), is_as_large);
    }

    /// Returns the read that stands for `part`, if it has been given a stage. Unless it `gains_alone`, it must repeat.
    std::optional<Expr> hoist(Expr part, const std::vector<graph::Range>& around, bool gains_alone = false) {
        if (reads_stage(pipeline_, {part}, id_)) return std::nullopt;
        Region region{.conditions = pipeline_.region(id_).conditions};
        ExprList used;
        bool is_repeated = false;
        const auto add_axis = [&](Expr variable, const Bounds& bounds) {
            if (!algebra_.depends_on(part, variable)) {
                is_repeated = is_repeated || !proves_at_most(bounds.high, bounds.low);
                return;
            }
            used.push_back(variable);
            region.box.push_back(bounds);
        };
        const Stage& stage = pipeline_.stage(id_);
        for (const Expr variable : stage.variables)
            add_axis(variable, pipeline_.region(id_).box[axis_of(stage, variable)]);
        const size_t own_axes = used.size();
        for (const graph::Range& range : around) {
            const Bounds bounds = {pipeline_.sym(range.begin), pipeline_.sym(range.end) - 1};
            // Outside a range that moves, the reduction's reads have not been checked.
            if (!is_fixed(pipeline_, range)) return std::nullopt;
            region.conditions.push_back(bounds.extent() - 1);
            add_axis(range.variable, bounds);
        }
        // Storing a result for each pair of an element and a term would take the product of two long axes.
        const bool has_pairs = own_axes > 0 && used.size() > own_axes && own_axes == stage.variables.size();
        if (used.size() > 8 || (!gains_alone && (!is_repeated || has_pairs))) return std::nullopt;

        const ExprList variables = pipeline_.variables_over(region.box, used);
        index::Substitution renamed;
        for (size_t axis = 0; axis < used.size(); ++axis) renamed[used[axis]] = variables[axis];
        const StageId added =
            pipeline_.add_pure(id_, kSuffix, std::move(region), variables, algebra_.substitute(part, renamed));
        Hoister(pipeline_, added).run();
        return pipeline_.read(added, pipeline_.syms(used));
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    bool is_product_ = false;  ///< Its panels already share what its rows or columns have in common.
};

}  // namespace

void hoist_reductions(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (!expressions_of(pipeline.stage(id)).empty() && setting.permissions.may_add(pipeline, id, kSuffix))
            Hoister(pipeline, id).run();
    }
}

}  // namespace weft::transforms
