#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Writes an instruction of class `Scalar`, of those that `expand_maths` and `expand_integer_ops` leave.
Term emit_arithmetic(Context& context, const ir::Instruction& instruction);

/// `add`, `min`, `max`, `and`, `or` or `xor`, as reductions and atomics need them.
Term combine(Context& context, Op op, Type type, const Term& a, const Term& b);

}  // namespace weft::cpu
