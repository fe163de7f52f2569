// What bounds inference and the scheduler need to know of a pipeline's loops.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// The innermost loop around a stage, if any.
using Nest = std::optional<uint32_t>;

/// Returns the nest of each stage in `order`, by id. A loop's `Carried` stages are inside it, and its `Looped` outside.
std::vector<Nest> nests_of(const graph::Entry& entry, const std::vector<StageId>& order);

/// Whether `inner` is `outer`, or lies within it.
bool lies_within(const graph::Entry& entry, Nest inner, Nest outer);

Expr turn_of(Pipeline& pipeline, uint32_t loop);

/// Returns what covers a region in all the turns of the loops from `inner` out to `outer`, which is left out. Nothing
/// if an end has no bound.
std::optional<Region> over_turns(Pipeline& pipeline, Region region, Nest inner, Nest outer);

/// Returns a lower bound on a value in every turn of every loop, if it has one.
std::optional<Sym> least_in_any_turn(Pipeline& pipeline, Sym value);

/// Returns a bound on a value in every turn of every loop. Throws an `Error` if it has none.
Sym most_in_any_turn(Pipeline& pipeline, Sym value);

}  // namespace weft
