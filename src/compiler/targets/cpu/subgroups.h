#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Writes an instruction of class `Subgroup`. Outside `lanes`, the subgroup is the one thread.
Term emit_subgroup(Context& context, const ir::Instruction& instruction);

/// Combines what the lanes of `mask` hold, by an operation that `combine` knows.
Term reduce_lanes(Context& context, Op op, ir::Value value, const Mask& mask);

}  // namespace weft::cpu
