// Which stages need which, for the transforms that move or drop them.
#pragma once

#include <set>
#include <span>

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

/// Returns the stages that must be there for a stage to be computed, itself included.
std::set<StageId> producers_of(Pipeline& pipeline, StageId id);

/// Returns the stages on which a result depends, in order.
std::vector<StageId> live_stages(Pipeline& pipeline);

/// Returns `sources`, and those of `stages` that need one of them. `stages` must be in order.
std::set<StageId> with_dependents(Pipeline& pipeline, std::set<StageId> sources, std::span<const StageId> stages);

}  // namespace weft::transforms
