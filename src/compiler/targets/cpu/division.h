#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Writes a `kPlain` integer `div` or `rem`. It never traps, whatever the lanes that do not matter hold.
Term emit_division(Context& context, const ir::Instruction& instruction, const Term& dividend, const Term& divisor);

}  // namespace weft::cpu
