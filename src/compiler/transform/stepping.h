// What the transforms that make steps share.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"

namespace weft::transforms {

/// Whether an update's free variables, or one of its special forms, already give the machine's lanes their work.
bool has_own_parallelism(Pipeline& pipeline, const Machine& machine, StageId update);

/// Returns `loops` with new variables, which the scheduler will take to be in their middle turn. Adds those to
/// `renamed`.
std::vector<graph::Range> as_turns(Pipeline& pipeline, std::vector<graph::Range> loops, index::Substitution& renamed);

/// Adds a step to the end of a stepped stage's.
StageId add_step(Pipeline& pipeline, const Pipeline::Step& step, Region region, ExprList variables, Expr value);

/// Returns `then` where all the margins are at least 0, and `otherwise` elsewhere. `then` is evaluated only there.
Expr only_where(Pipeline& pipeline, const Syms& margins, Expr then, Expr otherwise);

/// Returns the margins, each at least 0, that keep a point in a box.
Syms margins_within(const Syms& point, const Box& box);

/// Whether `margin` is at least 0 wherever all of `known` are. Slower and sharper than `implies`.
bool follows_from(Syms known, Sym margin);

/// Returns `value` without the minima, maxima and comparisons of indices that the margins in `known` decide.
Expr settle(Pipeline& pipeline, Expr value, const Syms& known);

/// Whether a reduction is long, may be regrouped, and changes its length with the last of `loops`.
bool has_growing_range(Pipeline& pipeline, Expr reduce, const std::vector<graph::Range>& loops);

}  // namespace weft::transforms
