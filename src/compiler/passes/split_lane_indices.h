#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Where a vector's first lane has a multiple of its width, parts each quotient and remainder by a power of two into
/// what the lanes share and what depends on the lane alone. Accesses then see a stride or a fixed pattern.
void split_lane_indices(ir::Kernel& kernel);

}  // namespace weft::passes
