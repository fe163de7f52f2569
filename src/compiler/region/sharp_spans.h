#pragma once

#include <map>

#include "compiler/bounds/pipeline.h"
#include "compiler/lower/plan.h"

namespace weft::region {

/// Bounds inference keeps its formulas simple, since they also bound tiles, and so it gives up on mirrored and wrapped
/// indices and on positions worked out in floats. This bounds those, over the region of `reader`, for each stage and
/// axis that it reads so. The results hold variables that only `plan` can evaluate.
std::map<std::pair<StageId, size_t>, Bounds> sharp_reads(Pipeline& pipeline, lower::PlanBuilder& plan, StageId reader);

}  // namespace weft::region
