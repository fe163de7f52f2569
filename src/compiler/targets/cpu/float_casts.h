#pragma once

#include "compiler/ir/kernel.h"

namespace weft::cpu {

/// Where a float becomes an integer with a small range that is not negative, clamps it as a float first, which takes
/// care of NaN and overflow for nothing. Runs before `expand_integer_ops`, and leaves dead code.
void clamp_before_converting(ir::Kernel& kernel);

}  // namespace weft::cpu
