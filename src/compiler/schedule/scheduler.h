#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/choices.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// Chooses a schedule from the graph's structure and the machine's costs. The same input gives the same schedule.
Schedule choose_schedule(Pipeline& pipeline, const Machine& machine, const Choices& choices = {});

/// The `Pure` stages that must live in global memory: results, and whatever is changed in place or given to a kernel.
std::vector<bool> forced_roots(Pipeline& pipeline);

}  // namespace weft
