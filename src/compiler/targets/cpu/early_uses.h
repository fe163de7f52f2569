#pragma once

#include "compiler/ir/kernel.h"
#include "compiler/targets/cpu/machine.h"

namespace weft::cpu {

/// A block of a stencil is written an element at a time, which holds every load until the last element has used it.
/// Where that overflows the registers, this moves arithmetic up to just after its operands. LLVM keeps that order.
void use_values_early(ir::Kernel& kernel, const Machine& machine);

}  // namespace weft::cpu
