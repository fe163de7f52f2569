#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Gives all threads the same number of trips through each loop that deals its steps out among them, such as
/// `for (i = thread; i < n; i += threads)`, with a branch around the body. NVIDIA's Vulkan driver has given wrong
/// results after a warp left such a loop in two parts and then met a barrier.
void even_out_trips(ir::Kernel& kernel);

}  // namespace weft::passes
