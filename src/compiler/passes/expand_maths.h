#pragma once

#include "compiler/ir/kernel.h"
#include "support/function_ref.h"

namespace weft::passes {

/// An instruction flag on float arithmetic, such as the sums that `expand_maths` writes: it must not be fused or
/// reordered with its neighbours, as a WGSL compiler otherwise may.
constexpr uint8_t kPinned = 0x80;

/// Writes `exp`, `log`, `pow`, `sin`, `cos`, `tanh`, `atan2`, `sqrt` and float `div` and `rem` in plain operations,
/// except those for which `is_native` holds. The code for `f32` uses 32-bit types only, and no `fma` in it has to be
/// fused. Runs before `expand_integer_ops`. docs/maths.md gives the error bounds. A native `pow` is left
/// only the ordinary cases: a positive finite base, and an exponent of at most 2^100 in size.
void expand_maths(ir::Kernel& kernel, FunctionRef<bool(Op, Type)> is_native);

/// Writes the functions that are `is_derived` in terms of those, so that no target sees one.
void expand_derived_maths(ir::Kernel& kernel);

}  // namespace weft::passes
