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
}

}  // namespace weft::transforms
