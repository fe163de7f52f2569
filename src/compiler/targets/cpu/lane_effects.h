// The effects that lanes have one after another.
#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

Term emit_atomic(Context& context, const ir::Instruction& atomic);
void emit_print(Context& context, const ir::Instruction& print);

}  // namespace weft::cpu
