#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Hides the constant operands of the functions that a GPU only approximates. A driver would fold them with other
/// digits than the device gives. Runs after the last `simplify`.
void hide_approximated_constants(ir::Kernel& kernel);

/// Marks `kPinned` on the float results that a compiler with no way to forbid it might fuse into their users, or
/// regroup with them.
void pin_roundings(ir::Kernel& kernel);

}  // namespace weft::passes
