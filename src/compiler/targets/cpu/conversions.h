#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Leaves no cast of `f16` or `bf16` but those between `f16` and `f32` that the machine has.
void expand_half_casts(ir::Kernel& kernel, const Machine& machine);

/// Writes a cast of a value with the given facts, of those that `expand_half_casts` and `expand_integer_ops` leave.
Term emit_cast(Context& context, const Term& value, const ir::Facts& facts, Type from, Type to);

}  // namespace weft::cpu
