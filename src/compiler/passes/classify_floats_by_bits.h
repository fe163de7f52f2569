#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Turns `is_nan` and `is_inf` into tests of the bits, because shader compilers may assume that floats are finite.
void classify_floats_by_bits(ir::Kernel& kernel);

}  // namespace weft::passes
