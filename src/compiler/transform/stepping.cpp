#include "compiler/transform/stepping.h"

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/nest.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/regions.h"

namespace weft::transforms {

bool has_own_parallelism(Pipeline& pipeline, const Machine& machine, StageId update) {
    const Stage& stage = pipeline.stage(update);
    if (machine.has_one_core || pipeline.scan_parts.contains(update)) return true;
    const auto row = row_axis(pipeline, update);
    if (!row || !is_free(stage, *row)) return false;
    return machine.is_gpu ? estimate_free_points(pipeline, update) >= machine.busy_tiles * machine.threads / 4
                          : pipeline.estimate_points({pipeline.region(update).box[*row]}) >= 4;
}

std::vector<graph::Range> as_turns(Pipeline& pipeline, std::vector<graph::Range> loops, index::Substitution& renamed) {
    for (graph::Range& loop : loops) {
        const Sym begin = pipeline.algebra.substitute(pipeline.sym(loop.begin), renamed);
        const Sym end = pipeline.algebra.substitute(pipeline.sym(loop.end), renamed);
        const Expr turn = pipeline.variables_over({{begin, end - 1}}, {loop.variable})[0];
        pipeline.guesses[turn] = pipeline.number(pipeline.estimate((begin + end) / 2)).expr;
        renamed[loop.variable] = turn;
        loop = {turn, begin.expr, end.expr, loop.reversed};
    }
    return loops;
}

StageId add_step(Pipeline& pipeline, const Pipeline::Step& step, Region region, ExprList variables, Expr value) {
    const StageId id = pipeline.add_pure(step.stepped, ".step", std::move(region), std::move(variables), value);
    pipeline.steps[id] = step;
    pipeline.stage(step.stepped).steps.push_back(id);
    return id;
}

Expr only_where(Pipeline& pipeline, const Syms& margins, Expr then, Expr otherwise) {
    return pipeline.algebra.rebuild({Op::If, pipeline[then].type},
                                    {all_hold(pipeline, margins), then, otherwise, pipeline.number(1).expr});
}

}  // namespace weft::transforms
