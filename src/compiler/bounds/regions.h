#pragma once

#include "compiler/bounds/pipeline.h"
#include "support/function_ref.h"

namespace weft {

/// Bounds inference: fills in `regions` and `order`, from the outputs back, and returns what must hold for those
/// regions to be computed. Throws an `Error` for an index that has no range.
std::vector<Obligation> infer_regions(Pipeline& pipeline);
/// As above. `prepare` may change a stage's expressions once its region is known, before its reads are looked at.
std::vector<Obligation> infer_regions(Pipeline& pipeline, FunctionRef<void(StageId)> prepare);

/// Whether `condition` is at least 0 wherever all of `known` are.
bool implies(const Syms& known, Sym condition);

/// A box that is needed unless it is empty.
Region region_over(Box box);

/// The bool expression that all `conditions` are at least 0.
Expr all_hold(Pipeline& pipeline, const Syms& conditions);

/// Returns what a conjunction of comparisons shows to be at least 0.
Syms facts_of(Pipeline& pipeline, Expr condition);

}  // namespace weft
