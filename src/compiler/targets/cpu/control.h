#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Writes an `if`, `for`, `while` or `lanes`: as branches where all lanes go one way, and under masks where they part.
/// Code with an effect or a load runs only while some lane is active.
Terms emit_control(Context& context, const ir::Instruction& control, FunctionRef<void(const ir::Region&)> emit_region);

}  // namespace weft::cpu
