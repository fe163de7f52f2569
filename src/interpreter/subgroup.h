#pragma once

#include <span>

#include "compiler/ir/kernel.h"

namespace weft::interpreter {

/// Performs a subgroup operation, given each lane's registers; null for a lane that takes no part.
void run_subgroup_op(const ir::Kernel& kernel, const ir::Instruction& instruction, std::span<uint64_t* const> lanes);

}  // namespace weft::interpreter
