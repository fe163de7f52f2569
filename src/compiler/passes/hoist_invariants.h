#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Moves out of each `for` and `while` the arithmetic that does not change in it, and out of each `for` a few such
/// loads from unwritten buffers, guarded in case it never runs. Nothing leaves an `if` or a `lanes` region.
void hoist_invariants(ir::Kernel& kernel);

}  // namespace weft::passes
