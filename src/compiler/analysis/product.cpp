#include "compiler/analysis/product.h"

#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/interior.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft {
namespace {

bool contains(const Pipeline& pipeline, Expr root, Expr part) {
    bool found = false;
    for_each_node(pipeline, {root}, [&](Expr expr) { found = found || expr == part; });
    return found;
}

bool is_constant(const Pipeline& pipeline, Expr expr, double value) {
    const auto constant = pipeline.entry.exprs.constant_of(expr);
    return constant && constant->as_float() == value;
}

/// Whether `expr` is proportional to `weight`, apart from rounding.
bool is_multiple(Pipeline& pipeline, Expr expr, Expr weight) {
    const graph::Node& node = pipeline[expr];
    const auto has = [&](size_t i) { return pipeline.algebra.depends_on(node.operands[i], weight); };
    const auto is = [&](size_t i) { return is_multiple(pipeline, node.operands[i], weight); };
    const auto is_zero = [&](size_t i) { return is_constant(pipeline, node.operands[i], 0); };
    if (!is_float(node.type)) return false;
    switch (node.op) {
        case Op::Cast:
        case Op::Neg: return is(0);
        case Op::Mul: return has(0) ? is(0) && !has(1) : is(1);
        case Op::Div: return is(0) && !has(1);
        case Op::Select: return !has(0) && (is(1) || is_zero(1)) && (is(2) || is_zero(2));
        default: return expr == weight;
    }
}

class RunningFinder {
  public:
    RunningFinder(Pipeline& pipeline, Product& product)
        : pipeline_(pipeline), product_(product), outer_(product.contraction), range_(outer_.ranges[0]) {}

    void find() {
        if (pipeline_.strict_float || !outer_.is_sum_of_products || outer_.ranges.size() > 1) return;
        for_each_node(pipeline_, outer_.left, [&](Expr expr) {
            if (is_exponential(expr)) exponential_ = expr;
        });
        if (!exponential_) return;
        const ExprList& difference = pipeline_[pipeline_[*exponential_].operands[0]].operands;
        peak_ = difference[1];
        found_ = {.exponent = difference[0], .weight = stand_in("weight"), .peak = stand_in("peak")};
        const auto left = in_weights(outer_.left[0]);
        if (!left) return;

        outer_.term = replace_in(pipeline_, outer_.term, {{outer_.left[0], *left}});
        outer_.left = {*left};
        index::Substitution totals = {{peak_, found_.peak}};
        for (const Expr reduce : outer_reductions(pipeline_, {product_.result})) {
            const auto term = row_term(reduce, graph::Reduction::Sum);
            const auto weighted = term ? in_weights(*term) : std::nullopt;
            if (weighted)
                totals[reduce] = found_.sums.emplace_back(RunningMaximum::Sum{*weighted, stand_in("sum")}).total;
        }
        product_.result = replace_in(pipeline_, product_.result, totals);
        find_inner();
        find_mask_end();
        product_.running = std::move(found_);
    }

  private:
    Expr stand_in(const char* name) { return pipeline_.entry.exprs.variable(name, Type::F32); }

    /// The term of a reduction over the same range that has one result for each row.
    std::optional<Expr> row_term(Expr reduce, graph::Reduction reduction) {
        const graph::Node& node = pipeline_[reduce];
        if (node.op != Op::Reduce || node.reduction() != reduction || node.type != Type::F32) return std::nullopt;
        const std::vector<graph::Range> ranges = node.ranges();
        const auto varies = [&](Expr variable) { return pipeline_.algebra.depends_on(reduce, variable); };
        if (ranges.size() > 1 || ranges[0].begin != range_.begin || ranges[0].end != range_.end ||
            varies(range_.variable) || std::any_of(outer_.columns.begin(), outer_.columns.end(), varies))
            return std::nullopt;
        if (ranges[0].variable == range_.variable) return node.operands[0];
        index::Substitution renamed = {{ranges[0].variable, range_.variable}};
        return pipeline_.algebra.substitute(node.operands[0], renamed);
    }

    bool is_exponential(Expr expr) {
        if (pipeline_[expr].op != Op::Exp) return false;
        const graph::Node& argument = pipeline_[pipeline_[expr].operands[0]];
        return argument.op == Op::Sub && row_term(argument.operands[1], graph::Reduction::Max) == argument.operands[0];
    }

    std::optional<Expr> in_weights(Expr term) {
        const Expr weighted = replace_in(pipeline_, term, {{exponential_.value_or(0), found_.weight}});
        const bool fits = pipeline_[term].type == Type::F32 && is_multiple(pipeline_, weighted, found_.weight) &&
                          !contains(pipeline_, weighted, peak_);
        return fits ? std::optional(weighted) : std::nullopt;
    }

    void find_inner() {
        const ExprList reductions = outer_reductions(pipeline_, {found_.exponent});
        if (reductions.size() != 1) return;
        ExprList variables = outer_.rows;
        variables.push_back(range_.variable);
        auto inner = as_contraction(pipeline_, reductions[0], variables);
        if (!inner || inner->rows != outer_.rows) return;
        found_.score = pipeline_.entry.exprs.variable("score", pipeline_[inner->reduce].type);
        found_.exponent = replace_in(pipeline_, found_.exponent, {{inner->reduce, found_.score}});
        found_.inner = std::move(inner);
    }

    /// From `select(j <= i, score, -inf)`, in any of its spellings.
    void find_mask_end() {
        const graph::Node& choice = pipeline_[found_.exponent];
        if (choice.op != Op::Select) return;
        const bool masks_when_true = is_constant(pipeline_, choice.operands[1], -INFINITY);
        if (!masks_when_true && !is_constant(pipeline_, choice.operands[2], -INFINITY)) return;
        const graph::Node& test = pipeline_[choice.operands[0]];
        if ((test.op != Op::Le && test.op != Op::Lt) || !pipeline_.algebra.is_exact(choice.operands[0])) return;

        const Sym margin =
            pipeline_.sym(test.operands[1]) - pipeline_.sym(test.operands[0]) - (test.op == Op::Lt ? 1 : 0);
        const Sym end = (masks_when_true ? -margin - 1 : margin) + pipeline_.sym(range_.variable) + 1;
        const auto& terms = end.linear().terms;
        const bool grows = std::all_of(terms.begin(), terms.end(), [&](const index::Term& term) {
            const bool is_row = std::count(outer_.rows.begin(), outer_.rows.end(), term.atom) > 0;
            return is_row ? term.factor > 0 : pipeline_.algebra.variables_of(term.atom).empty();
        });
        if (grows) found_.mask_end = end;
    }

    Pipeline& pipeline_;
    Product& product_;
    Contraction& outer_;
    graph::Range range_;
    std::optional<Expr> exponential_;
    Expr peak_ = 0;
    RunningMaximum found_;
};

}  // namespace

std::optional<Product> find_product(Pipeline& pipeline, const Stage& stage) {
    if (stage.kind != StageKind::Pure) return std::nullopt;
    for (const Expr reduce : outer_reductions(pipeline, {stage.value})) {
        auto contraction = as_contraction(pipeline, reduce, stage.variables);
        if (!contraction) continue;
        Product product{std::move(*contraction), {}, pipeline.entry.exprs.variable("total", pipeline[reduce].type)};
        product.result = replace_in(pipeline, stage.value, {{reduce, product.total}});
        RunningFinder(pipeline, product).find();
        return product;
    }
    return std::nullopt;
}

ProductSize size_of(Pipeline& pipeline, StageId id, const Contraction& contraction) {
    return size_of(pipeline, id, contraction, pipeline.stage(id).variables, pipeline.region(id).box);
}

ProductSize size_of(Pipeline& pipeline, StageId id, const Contraction& contraction, const ExprList& variables,
                    const Box& box) {
    ProductSize size{.depth = estimate_trips(pipeline, id, contraction.ranges)};
    for (size_t axis = 0; axis < variables.size(); ++axis) {
        const auto is_among = [&](const ExprList& side) { return std::ranges::count(side, variables[axis]) > 0; };
        (is_among(contraction.rows)      ? size.rows
         : is_among(contraction.columns) ? size.columns
                                         : size.batch) *= pipeline.estimate_points({box[axis]});
    }
    return size;
}

size_t count_merged_columns(Pipeline& pipeline, StageId id, const Contraction& contraction, int width) {
    const ExprList& columns = contraction.columns;
    const ExprList& variables = pipeline.stage(id).variables;
    const Box& box = pipeline.region(id).box;
    // An argument's rows follow each other with no gap, so a vector can be loaded across their ends.
    const auto runs_on = [&](Expr operand) {
        constexpr int kLeastMaskedWidth = 8;  // Narrower instruction sets have no masked loads.
        graph::Node read = pipeline[narrow_form(pipeline, operand)];
        if (read.op == Op::Select && pipeline[read.operands[1]].op == Op::Read && width >= kLeastMaskedWidth)
            read = without_idle_clamps(pipeline, pipeline[read.operands[1]], read.operands[0]);
        const auto moves_with = [&](size_t from_end) {
            const Expr subscript = read.operands[read.operands.size() - from_end];
            return pipeline.algebra.linear(subscript).factor_of(columns[columns.size() - from_end]) == 1;
        };
        return read.op == Op::Read && pipeline.stage(read.stage()).kind == StageKind::Input &&
               read.operands.size() > 1 && moves_with(1) && moves_with(2) &&
               pipeline.whole(read.stage()).back().extent() == box.back().extent();
    };
    // Otherwise the operands are gathered, which is cheap only with constant offsets.
    const auto has_known_strides = [&](const Access& access) {
        return std::ranges::all_of(pipeline.region(pipeline[access.read].stage()).box,
                                   [](const Bounds& axis) { return axis.extent().number().has_value(); });
    };
    size_t count = 1;
    for (int64_t line = 1;
         count < columns.size() && columns[columns.size() - 1 - count] == variables[box.size() - 1 - count]; ++count) {
        const int64_t extent = box[box.size() - count].extent().number().value_or(0);
        if (extent < 1 || extent > 8 * width) break;
        line *= extent;
        const bool is_short =
            5 * line <= 3 * width && std::ranges::all_of(accesses_in(pipeline, contraction.right), has_known_strides);
        if (!is_short && (count > 1 || line % width == 0 || !std::ranges::all_of(contraction.right, runs_on))) break;
    }
    return count;
}

std::optional<Product> find_large_product(Pipeline& pipeline, StageId id, const Stage& stage) {
    // Only one of a step's reductions could go through panels, and only with a dispatch for each turn.
    if (const auto step = pipeline.steps.find(id); step != pipeline.steps.end()) {
        if (outer_reductions(pipeline, {stage.value}).size() > 1 || pipeline.is_displaced(id) ||
            !can_turn_in_plan(pipeline, step->second.stepped))
            return std::nullopt;
    }
    auto product = find_product(pipeline, stage);
    return product && size_of(pipeline, id, product->contraction).is_large() ? product : std::nullopt;
}

}  // namespace weft
