#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {

void apply_ranges(Pipeline& pipeline) {
    for (const StageId id : pipeline.order) {
        Stage& stage = pipeline.stage(id);
        Box box;
        for (const Expr variable : stage.variables) box.push_back(pipeline.region(id).box[axis_of(stage, variable)]);
        const ExprList narrowed = pipeline.variables_over(box, stage.variables);
        index::Substitution substitution;
        for (size_t i = 0; i < narrowed.size(); ++i) substitution[stage.variables[i]] = narrowed[i];
        for (Expr* expr : expressions_of(stage)) *expr = pipeline.algebra.substitute(*expr, substitution);
        stage.variables = narrowed;
    }
    const auto counts_up = [](const Stage& stage) {
        uint64_t next = 1;
        return is_listed(stage) && stage.type == Type::I32 && stage.rank == 1 &&
               std::ranges::all_of(stage.data, [&](uint64_t element) { return element == next++; });
    };
    if (std::ranges::none_of(pipeline.entry.stages, counts_up)) return;
    // A list's index goes through such a table, only so that it is checked.
    const auto skip_table = [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.op != Op::Read || !counts_up(pipeline.stage(node.stage()))) return expr;
        return pipeline.algebra.cast(Type::I32, (pipeline.sym(node.operands[0]) + 1).expr);
    };
    index::Substitution memo;
    for (const StageId id : pipeline.order) {
        for (Expr* expr : expressions_of(pipeline.stage(id))) *expr = transform(pipeline, *expr, memo, skip_table);
    }
}

}  // namespace weft::transforms
