#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/graph/shape_profile.h"

namespace weft {

/// Makes the input a pure stage that reads a new one, whose axes are in the order of memory. So the scheduler sees a
/// transposed or reversed view as the transposition or reversal that it is. The pipeline must have its regions.
void read_through_view(Pipeline& pipeline, const InputView& view);

}  // namespace weft
