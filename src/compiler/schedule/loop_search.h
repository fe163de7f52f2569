#pragma once

#include "compiler/schedule/cost.h"

namespace weft {

/// Gives a CPU's group other lanes and blocks, and tiles to suit them, if that clearly lowers its price.
void search_loops(Pipeline& pipeline, const Machine& machine, CostModel& model, Group& group,
                  const std::set<StageId>& roots);

}  // namespace weft
