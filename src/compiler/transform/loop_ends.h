#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

/// Decides how each turn of a loop hands what it carries on to the next. The last version is in the carried array
/// already, or is written over it, or lives in a second array with which that one is swapped after each turn.
void close_loops(Pipeline& pipeline);

}  // namespace weft::transforms
