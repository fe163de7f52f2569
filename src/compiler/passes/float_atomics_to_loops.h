#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Turns each `f32` array that meets an atomic into one of `u32`, and its arithmetic atomics into compare-exchange
/// loops. With `native_add`, an array whose atomics are all `atomic_add` stays as it is.
void float_atomics_to_loops(ir::Kernel& kernel, bool native_add = false);

}  // namespace weft::passes
