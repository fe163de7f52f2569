// The instructions that depend on their operands alone.
#pragma once

#include "compiler/ir/kernel.h"
#include "compiler/targets/spirv/module.h"

namespace weft::spirv {

/// Writes a legalised operation of class `Scalar`.
Id write_scalar(Module& module, const ir::Kernel& kernel, const ir::Instruction& instruction, const Words& operands);

/// Writes an operation of class `Subgroup`. A shuffle takes the subgroup's size as a third operand.
Id write_subgroup(Module& module, Op op, Type type, const Words& operands);

}  // namespace weft::spirv
