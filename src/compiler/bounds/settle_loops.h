#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Whether the sizes decide that a normalised loop or branch takes no turn, or just one.
bool is_settled(Pipeline& pipeline, const graph::Loop& loop);

/// Drops each settled loop's body, or leaves it as plain stages; such a loop then has no `results`. What kernels and
/// loops leave is handed on as it lies, not through the copies that assignments of whole arrays make.
void settle_loops(Pipeline& pipeline);

}  // namespace weft
