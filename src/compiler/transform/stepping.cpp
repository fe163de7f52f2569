#include "compiler/transform/stepping.h"

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/nest.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/index/constraints.h"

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

Syms margins_within(const Syms& point, const Box& box) {
    Syms margins;
    for (size_t axis = 0; axis < box.size(); ++axis)
        margins.insert(margins.end(), {point[axis] - box[axis].low, box[axis].high - point[axis]});
    return margins;
}

bool follows_from(Syms known, Sym margin) {
    known.push_back(-margin - 1);
    return !may_hold(*margin.algebra, {.margins = std::move(known)});
}

Expr settle(Pipeline& pipeline, Expr value, const Syms& known) {
    index::Substitution memo;
    return transform(pipeline, value, memo, [&](Expr expr) {
        const graph::Node node = pipeline[expr];
        if (node.op == Op::Select && pipeline[node.operands[0]].op == Op::Const)
            return node.operands[node.operands[0] == pipeline.algebra.boolean(true) ? 1 : 2];
        if ((!is_comparison(node.op) && node.op != Op::Min && node.op != Op::Max) ||
            pipeline[node.operands[0]].type != Type::Index || !pipeline.algebra.is_exact(expr))
            return expr;
        const Sym rise = pipeline.sym(node.operands[1]) - pipeline.sym(node.operands[0]);
        const bool may_rise = !follows_from(known, -rise);
        const bool may_fall = !follows_from(known, rise);
        if (may_rise && may_fall) return expr;
        if (!is_comparison(node.op)) return node.operands[may_fall == (node.op == Op::Min) ? 1 : 0];
        const bool may_tie = may_hold(pipeline.algebra, {{rise}, known});
        const bool if_tied = node.op == Op::Eq || node.op == Op::Le;
        const bool if_apart = node.op == Op::Ne || (node.op != Op::Eq && may_rise);
        if (!may_rise && !may_fall) return pipeline.algebra.boolean(if_tied);
        return may_tie && if_tied != if_apart ? expr : pipeline.algebra.boolean(if_apart);
    });
}

}  // namespace weft::transforms
