#pragma once

#include <span>

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

/// Whether `emit_arithmetic` takes a maths function as it is.
bool is_native_maths(Op op, Type type);

/// Any scalar operation but a cast or a bitcast, as `expand_maths` and `expand_integer_ops` leave it.
Operand emit_arithmetic(Assembler& out, Op op, bool plain, std::span<const Operand> operands);

/// Of `f32` values. A select would take a turn in the slower integer unit.
Operand emit_masked_add(Assembler& out, const Operand& total, const Operand& condition, const Operand& term);
Operand emit_select(Assembler& out, const Operand& condition, const Operand& a, const Operand& b);

}  // namespace weft::ptx
