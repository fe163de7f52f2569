#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Folds what ranges, loop bounds and enclosing conditions decide, and marks the operations that they prove `kPlain`.
/// Afterwards there is no `in_bounds` and no dead code.
void simplify(ir::Kernel& kernel);

}  // namespace weft::passes
