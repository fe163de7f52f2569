#include "compiler/rewrite/accumulation.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"

namespace weft {

using graph::Reduction;

std::optional<Accumulation> as_accumulation(Pipeline& pipeline, StageId update) {
    const Stage& stage = pipeline.stage(update);
    if (stage.kind != StageKind::Update || (pipeline.strict_float && is_float(stage.type))) return std::nullopt;
    const graph::Node& node = pipeline[stage.value];
    const Expr current = pipeline.read(update, pipeline.syms(stage.site));
    for (const Reduction reduction : {Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max}) {
        if (node.op != graph::combiner_of(reduction, stage.type)) continue;
        if (node.operands[0] == current) return Accumulation{reduction, node.op, node.operands[1]};
        if (node.operands[1] == current) return Accumulation{reduction, node.op, node.operands[0]};
    }
    return std::nullopt;
}

std::optional<Accumulation> as_scatter(Pipeline& pipeline, StageId update) {
    const auto accumulation = as_accumulation(pipeline, update);
    if (!accumulation) return std::nullopt;
    ExprList others = roots_of(pipeline.stage(update));
    others[0] = accumulation->term;
    return reads_stage(pipeline, others, update) ? std::nullopt : accumulation;
}

bool reads_stage(Pipeline& pipeline, const ExprList& roots, StageId id) {
    bool found = false;
    for_each_node(pipeline, roots,
                  [&](Expr expr) { found = found || (pipeline[expr].op == Op::Read && pipeline[expr].stage() == id); });
    return found;
}

bool is_fixed(Pipeline& pipeline, const graph::Range& range) {
    return pipeline.algebra.is_fixed(range.begin) && pipeline.algebra.is_fixed(range.end);
}

double estimate_trips(Pipeline& pipeline, StageId stage, const std::vector<graph::Range>& ranges) {
    double trips = 1;
    for (const graph::Range& range : ranges) {
        Sym length = pipeline.sym(range.end) - pipeline.sym(range.begin);
        for (const Expr variable : pipeline.stage(stage).variables) {
            if (!pipeline.algebra.depends_on(length.expr, variable)) continue;
            const Bounds& bounds = pipeline.region(stage).box[axis_of(pipeline.stage(stage), variable)];
            length = pipeline.algebra.substitute(length, {{variable, ((bounds.low + bounds.high) / 2).expr}});
        }
        trips *= static_cast<double>(std::max<int64_t>(pipeline.estimate(length), 1));
    }
    return trips;
}

double estimate_free_points(Pipeline& pipeline, StageId id) {
    const Stage& stage = pipeline.stage(id);
    Box free;
    for (const Expr variable : stage.variables) free.push_back(pipeline.region(id).box[axis_of(stage, variable)]);
    return pipeline.estimate_points(free);
}

}  // namespace weft
