#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Moves out of each loop the arithmetic that does not change in it, and such loads of unwritten buffers as are sure
/// to run. Nothing leaves an `if` or a `lanes` region.
void hoist_invariants(ir::Kernel& kernel);

}  // namespace weft::passes
