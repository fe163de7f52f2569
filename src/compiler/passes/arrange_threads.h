// The choices that decide how fast a group runs on one CPU thread. `threads_to_lanes` carries them out.
#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// The threads of a group, in rows. No `lanes` region spans two of them.
struct Arrangement {
    uint32_t threads = 1;
    uint32_t row_length = 1;
    uint32_t width = 1;
};

/// `register_lanes` is how many 32-bit values fill a vector register.
Arrangement arrange_threads(const ir::Kernel& kernel, uint32_t register_lanes);

/// Adds a barrier to each loop in which neighbouring threads walk through global memory side by side. The whole group
/// then takes each turn together, as on a GPU, and goes through memory in order.
void keep_threads_abreast(ir::Kernel& kernel);

}  // namespace weft::passes
