#pragma once

#include "compiler/schedule/tiling.h"

namespace weft {

/// Gives a ring buffer to each member whose rows are needed in order as the head moves along its sliding axis, and sets
/// the warm-up. At each step a member computes the rows after its last lead, up to its new one.
void plan_sliding(Pipeline& pipeline, const Group& group, Layout& layout);

}  // namespace weft
