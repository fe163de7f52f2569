#include "compiler/transform/running_maxima.h"

#include <algorithm>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

class Gatherer {
  public:
    Gatherer(Pipeline& pipeline, const graph::Range& range, Expr column)
        : pipeline_(pipeline), range_(range), column_(column) {}

    Expr gather(Expr value) {
        return transform(pipeline_, value, memo_, [&](Expr expr) { return open_read(expr); });
    }

  private:
    /// Whether the value that a stage has at some place is element-wise, or reduces over the range.
    bool is_on_the_way(const Stage& stage, Expr value) {
        const auto has_range = [&](Expr reduce) {
            const std::vector<graph::Range> ranges = pipeline_[reduce].ranges();
            return ranges.size() == 1 && ranges[0].begin == range_.begin && ranges[0].end == range_.end;
        };
        const auto is_product = [&](Expr reduce) {
            return as_contraction(pipeline_, reduce, stage.variables).has_value();
        };
        return std::ranges::all_of(outer_reductions(pipeline_, {value}), has_range) &&
               std::ranges::none_of(outer_reductions(pipeline_, {stage.value}), is_product);
    }

    Expr open_read(Expr expr) {
        constexpr int kMostOpened = 32;
        const graph::Node& node = pipeline_[expr];
        if (node.op != Op::Read || pipeline_.algebra.depends_on(expr, column_)) return expr;
        const Stage& stage = pipeline_.stage(node.stage());
        if (stage.kind != StageKind::Pure || pipeline_.always_stored.contains(node.stage())) return expr;
        const Expr value = at_point(pipeline_, stage, stage.value, pipeline_.syms(node.operands));
        if (!is_on_the_way(stage, value) || ++opened_ > kMostOpened) return expr;
        return memo_[expr] = gather(value);
    }

    Pipeline& pipeline_;
    graph::Range range_;
    Expr column_;
    index::Substitution memo_;
    int opened_ = 0;
};

class Factoriser {
  public:
    explicit Factoriser(Pipeline& pipeline) : pipeline_(pipeline) {}

    Expr factorise(Expr reduce) {
        const graph::Node& node = pipeline_[reduce];
        variable_ = node.ranges()[0].variable;
        graph::Exprs& exprs = pipeline_.entry.exprs;
        graph::Node term = pipeline_[strip(node.operands[0])];
        if (term.op == Op::Mul) term.immediate = kFusible;
        Expr total = exprs.reduce(node.reduction(), exprs.make(term), node.ranges(), node.location);
        if (factors_.empty()) return total;
        for (const auto& [op, factor] : factors_) total = pipeline_.algebra.op(op, {total, factor});
        // An empty sum is 0, whatever its terms would have been divided by.
        const graph::Range range = node.ranges()[0];
        const Expr has_terms = at_most(pipeline_.sym(range.begin) + 1, pipeline_.sym(range.end));
        return pipeline_.algebra.op(Op::Select, {has_terms, total, exprs.integer(node.type, 0)});
    }

  private:
    bool is_common(Expr factor) {
        return pipeline_[factor].type == Type::F32 && !pipeline_.algebra.depends_on(factor, variable_) &&
               !outer_reductions(pipeline_, {factor}).empty();
    }

    Expr strip(Expr term) {
        const graph::Node& node = pipeline_[term];
        if (!is_float(node.type) || (node.op != Op::Mul && node.op != Op::Div && node.op != Op::Cast)) return term;
        ExprList operands = node.operands;
        if (node.op == Op::Mul && is_common(operands[0])) std::swap(operands[0], operands[1]);
        if (node.op != Op::Cast && is_common(operands[1])) {
            factors_.emplace_back(node.op, operands[1]);
            return strip(operands[0]);
        }
        operands[0] = strip(operands[0]);
        if (node.op == Op::Mul) operands[1] = strip(operands[1]);
        return pipeline_.algebra.rebuild(node, std::move(operands));
    }

    Pipeline& pipeline_;
    Expr variable_ = 0;
    std::vector<std::pair<Op, Expr>> factors_;
};

/// The stage that reads `id` element for element, if nothing else reads it.
std::optional<StageId> only_reader(Pipeline& pipeline, StageId id) {
    std::optional<StageId> reader;
    for (const StageId other : pipeline.order) {
        Stage& stage = pipeline.stage(other);
        for (const Access& access : accesses_of(pipeline, stage)) {
            if (pipeline[access.read].stage() != id) continue;
            if (reader || stage.kind != StageKind::Pure || pipeline[access.read].operands != stage.variables)
                return std::nullopt;
            reader = other;
        }
    }
    return reader;
}

/// `id` holds a contraction, or reads the stage that does.
bool fuse(Pipeline& pipeline, const Setting& setting, StageId id, Stage fused) {
    auto product = find_large_product(pipeline, id, fused);
    if (!product || !product->contraction.is_sum_of_products || product->contraction.ranges.size() > 1) return false;
    const graph::Range range = product->contraction.ranges[0];
    const auto gather = [&](Expr value) { return gather_rows(pipeline, value, range, fused.variables.back()); };
    fused.value = gather(fused.value);
    product = find_product(pipeline, fused);
    if (!product || pipeline[product->contraction.reduce].type != Type::F32) return false;
    const Expr reduce = product->contraction.reduce;
    fused.value = replace_in(pipeline, fused.value, {{reduce, factorise(pipeline, reduce)}});
    product = find_product(pipeline, fused);
    if (!product || !product->running || !setting.fits_one_pass(id, *product)) return false;
    // The pass would spare no array if its weights are multiplied by another product, as in a backward pass.
    for (const Access& access : accesses_in(pipeline, product->contraction.left)) {
        const StageId read = pipeline[access.read].stage();
        if (pipeline.algebra.depends_on(access.read, product->contraction.ranges[0].variable) &&
            find_large_product(pipeline, read, pipeline.stage(read)))
            return false;
    }
    pipeline.stage(id).value = fused.value;
    const ExprList variables(fused.variables.begin(), fused.variables.end() - 1);
    const auto restate = [&](Expr value) { return std::optional(gather(value)); };
    add_riders(pipeline, setting, id, {rows_of(pipeline.region(id)), variables, pipeline.syms(variables), restate});
    return true;
}

}  // namespace

Expr gather_rows(Pipeline& pipeline, Expr value, const graph::Range& range, Expr column) {
    return Gatherer(pipeline, range, column).gather(value);
}

Expr factorise(Pipeline& pipeline, Expr reduce) { return Factoriser(pipeline).factorise(reduce); }

void fuse_running_maxima(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage stage = pipeline.stage(id);
        const auto product = find_large_product(pipeline, id, stage);
        if (!product || product->running || pipeline.strict_float) continue;
        // The division by the row's total often stands in the next stage.
        if (const auto reader = only_reader(pipeline, id)) {
            Stage next = pipeline.stage(*reader);
            const Point point = pipeline.syms(next.variables);
            next.value = replace_in(pipeline, next.value,
                                    {{pipeline.read(id, point), at_point(pipeline, stage, stage.value, point)}});
            if (fuse(pipeline, setting, *reader, next)) continue;
        }
        fuse(pipeline, setting, id, stage);
    }
}

}  // namespace weft::transforms
