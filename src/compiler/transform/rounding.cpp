// Decisions on rounding, which are made once for each stage and before any schedule.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

/// Leaves `kFusible` on one product in each sum, if that sum is the product's only use in its stage.
class Fuser {
  public:
    Fuser(Pipeline& pipeline, StageId id, const std::vector<bool>& holds_data) : pipeline_(pipeline), id_(id) {
        for_each_node(pipeline, roots_of(pipeline.stage(id)), [&](Expr expr) {
            const graph::Node& node = pipeline[expr];
            bool has_data = node.op == Op::Read && holds_data[node.stage()];
            for (const Expr operand : node.operands) {
                ++uses_[pipeline.entry.exprs.unfused(operand)];
                has_data = has_data || data_.contains(operand);
            }
            if (has_data) data_.insert(expr);
        });
    }

    bool holds_data() const { return data_.contains(pipeline_.stage(id_).value); }

    Expr decide(Expr expr) {
        if (const auto found = decided_.find(expr); found != decided_.end()) return found->second;
        const graph::Node& node = pipeline_[expr];
        const std::optional<size_t> fused = choose(node);
        ExprList operands = node.operands;
        for (size_t i = 0; i < operands.size(); ++i)
            operands[i] = i == fused ? decide(operands[i]) : pipeline_.entry.exprs.unfused(decide(operands[i]));
        return decided_[expr] = operands == node.operands ? expr : pipeline_.algebra.rebuild(node, std::move(operands));
    }

  private:
    /// A product of coordinates and constants stays unfused, so that it folds wherever its coordinates are known.
    bool may_fuse(Expr product) {
        return !pipeline_.strict_float && pipeline_[product].is_fusible() && data_.contains(product) &&
               uses_[pipeline_.entry.exprs.unfused(product)] == 1;
    }

    /// Returns the operand to fuse: the last, unless only the first waits for an earlier step of an update.
    std::optional<size_t> choose(const graph::Node& node) {
        const auto waits = [&](size_t i) { return reads_stage(pipeline_, {node.operands[i]}, id_); };
        std::optional<size_t> chosen;
        for (size_t i = 0; i < node.operands.size(); ++i) {
            if (may_fuse(node.operands[i]) && (!chosen || !waits(*chosen) || waits(i))) chosen = i;
        }
        return chosen;
    }

    Pipeline& pipeline_;
    StageId id_;
    std::unordered_map<Expr, int> uses_;
    std::unordered_set<Expr> data_;  ///< The expressions that depend on an argument's elements.
    index::Substitution decided_;
};

/// A sum of halves is held in `f32`, so a product that is fused into it is not rounded to a half first.
Expr fuse_half_product(Pipeline& pipeline, Expr expr) {
    const graph::Node node = pipeline[expr];
    if (node.op != Op::Reduce || pipeline.strict_float) return expr;
    ExprList operands = node.operands;
    for (int casts = 0; casts < 2 && pipeline[operands[0]].op == Op::Cast; ++casts)
        operands[0] = pipeline[operands[0]].operands[0];
    const bool fuses = pipeline[operands[0]].is_fusible() && operands != node.operands;
    return fuses ? pipeline.algebra.rebuild(node, std::move(operands)) : expr;
}

/// Spells out the reads of stages that are functions of their coordinates alone.
Expr see_through_formulas(Pipeline& pipeline, Expr root) {
    index::Substitution memo;
    return transform(pipeline, root, memo, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.op != Op::Read) return expr;
        const Stage& stage = pipeline.stage(node.stage());
        const bool is_formula = stage.kind == StageKind::Pure && !pipeline.entry.exprs.reads(stage.value);
        return is_formula ? at_point(pipeline, stage, stage.value, pipeline.syms(node.operands)) : expr;
    });
}

/// Returns a read of a table in place of `call`, if that is known at each of the few values of its variables.
Expr tabulate(Pipeline& pipeline, StageId reader, Expr call) {
    constexpr int64_t kLongestAxis = 32;
    constexpr int64_t kMostEntries = 1024;
    index::Algebra& algebra = pipeline.algebra;
    const ExprList variables = algebra.variables_of(call);
    Point first;
    std::vector<int> extents;
    int64_t entries = 1;
    for (const Expr variable : variables) {
        const index::Interval range = algebra.range(variable);
        entries *= range.high - range.low + 1;
        if (range.high - range.low >= kLongestAxis || entries > kMostEntries) return call;
        first.push_back(pipeline.number(range.low));
        extents.push_back(static_cast<int>(range.high - range.low + 1));
    }
    const Expr formula = see_through_formulas(pipeline, call);
    const Stage& stage = pipeline.stage(reader);
    Stage table{StageKind::Table, stage.name + ".table", pipeline[call].type, static_cast<uint32_t>(variables.size()),
                stage.location};
    for (const Point& point : points_in(first, extents)) {
        index::Substitution at;
        for (size_t axis = 0; axis < variables.size(); ++axis) at[variables[axis]] = point[axis].expr;
        const auto entry = algebra.exprs.constant_of(algebra.substitute(formula, at));
        if (!entry) return call;
        table.data.push_back(entry->bits);
    }
    Region whole;
    Syms subscripts;
    ExprList shape;
    for (size_t axis = 0; axis < variables.size(); ++axis) {
        whole.box.push_back({pipeline.number(0), pipeline.number(extents[axis] - 1)});
        subscripts.push_back(pipeline.sym(variables[axis]) - first[axis]);
        shape.push_back(pipeline.number(extents[axis]).expr);
    }
    table.shape = std::move(shape);
    return pipeline.read(pipeline.add(std::move(table), std::move(whole), reader), subscripts);
}

}  // namespace

void fix_rounding(Pipeline& pipeline) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (expressions_of(pipeline.stage(id)).empty()) continue;
        index::Substitution memo;
        const Expr value = transform(pipeline, pipeline.stage(id).value, memo, [&](Expr expr) {
            return is_approximate(pipeline[expr].op) ? tabulate(pipeline, id, expr) : fuse_half_product(pipeline, expr);
        });
        pipeline.stage(id).value = value;
    }
    std::vector<bool> holds_data(pipeline.entry.stages.size());
    for (const StageId id : pipeline.order) {
        Stage& stage = pipeline.stage(id);
        holds_data[id] = !is_listed(stage);
        Fuser fuser(pipeline, id, holds_data);
        if (stage.kind == StageKind::Pure) holds_data[id] = fuser.holds_data();
        for (Expr* expr : expressions_of(stage)) *expr = pipeline.entry.exprs.unfused(fuser.decide(*expr));
    }
    pipeline.entry.exprs.fold_only_exactly();
}

}  // namespace weft::transforms
