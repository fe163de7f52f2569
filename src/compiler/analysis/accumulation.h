#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"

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

/// Whether the update may add so many floats to one total that a plain sum would lose too many digits.
bool is_long_sum(Pipeline& pipeline, StageId update);

/// An update `stage[site] = stage[site] op term`, or with no `op` just `= term`, that reads the stage nowhere else.
struct PlainScatter {
    std::optional<Op> op;  ///< `add`, `min`, `max`, `and`, `or` or `xor`.
    Expr term = 0;
    Scalar identity;
};

/// `update` is the stage `id`, with or without its inlined producers expanded.
std::optional<PlainScatter> as_plain_scatter(Pipeline& pipeline, StageId id, const Stage& update);

/// For a scatter whose loops and term are the same for all its free points and often changes nothing, as a vote does:
/// returns the test that a step counts.
std::optional<Expr> sparse_test_of(Pipeline& pipeline, StageId id, const Stage& update);

bool has_atomics(const Machine& machine, Type type);

/// Whether a GPU's threads can share an update's loops.
bool can_scatter_atomically(Pipeline& pipeline, const Machine& machine, StageId update);

/// Whether a CPU's lanes can work out the sites and the terms of an update's innermost loop, for one lane to apply.
bool can_scatter_in_chunks(Pipeline& pipeline, StageId update);

/// Whether the plan can count the turns of a stepped stage.
bool can_turn_in_plan(Pipeline& pipeline, StageId stepped);

/// Returns how often a stage is likely to be computed: once, unless it is a step.
double estimate_turns(Pipeline& pipeline, StageId id);

/// Whether a scatter's term is chosen by a condition, of which one outcome changes nothing.
bool is_often_identity(const Pipeline& pipeline, Expr term, Scalar identity);

}  // namespace weft
