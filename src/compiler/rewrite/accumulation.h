#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// An update of the form `stage[site] = stage[site] op term`, whose terms may be joined in any order.
struct Accumulation {
    graph::Reduction reduction = graph::Reduction::Sum;
    Op op = Op::Add;
    Expr term = 0;
};

std::optional<Accumulation> as_accumulation(Pipeline& pipeline, StageId update);

/// As `as_accumulation`, where neither the term, the site nor the loops read the stage.
std::optional<Accumulation> as_scatter(Pipeline& pipeline, StageId update);

bool reads_stage(Pipeline& pipeline, const ExprList& roots, StageId id);

/// Whether the plan can work out both ends of a range.
bool is_fixed(Pipeline& pipeline, const graph::Range& range);

/// The likely number of points in nested ranges, inside `stage`.
double estimate_trips(Pipeline& pipeline, StageId stage, const std::vector<graph::Range>& ranges);

/// The likely number of values that a stage's variables take.
double estimate_free_points(Pipeline& pipeline, StageId id);

}  // namespace weft
