#pragma once

#include "compiler/ir/kernel.h"

namespace weft::ptx {

/// Lets several turns of a short loop wait for memory together. An innermost `for` that reads an unwritten global
/// buffer is unrolled a few times, its small branches become guards, and those loads go to the top.
/// Runs after `simplify`, which needs the branches and the loop's own bounds.
void overlap_loads(ir::Kernel& kernel);

}  // namespace weft::ptx
