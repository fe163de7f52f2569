#pragma once

#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {

/// Moves arithmetic on 8- and 16-bit data back from the wide types in which it is written to the narrowest lanes that
/// give the same result. Runs after `expand_integer_ops`, and leaves dead code.
void narrow_lanes(ir::Kernel& kernel, const Machine& machine);

}  // namespace weft::cpu
