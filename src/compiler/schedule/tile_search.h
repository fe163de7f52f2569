#pragma once

#include "compiler/schedule/cost.h"
#include "support/function_ref.h"

namespace weft {

/// Gives a GPU's group other tiles, blocks and threads, if that clearly lowers its price or makes what it keeps fit.
/// Stops early once `may_go_on` returns false.
void search_tiles(Pipeline& pipeline, const Machine& machine, CostModel& model, Group& group,
                  const std::set<StageId>& roots, FunctionRef<bool()> may_go_on);

}  // namespace weft
