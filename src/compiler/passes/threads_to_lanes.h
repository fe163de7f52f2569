#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Makes one thread do the work of the whole group. The code between barriers becomes a loop over the threads, many at
/// a time as `lanes`; those are the subgroups. A value that lives across a barrier is computed once if the group shares
/// it, again if that is cheap, and is otherwise kept in a new `Shared` buffer. Runs before `merge_accesses`.
/// `register_lanes` is how many 32-bit values fill a vector register.
void threads_to_lanes(ir::Kernel& kernel, uint32_t register_lanes);

}  // namespace weft::passes
