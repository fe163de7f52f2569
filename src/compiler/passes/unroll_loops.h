#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Replaces each `for` with constant bounds by its iterations, where there is at most one or they come to at most
/// `budget` instructions.
void unroll_loops(ir::Kernel& kernel, uint32_t budget);

}  // namespace weft::passes
