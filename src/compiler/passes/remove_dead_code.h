#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Drops the instructions, and the values carried by regions, on which no effect depends.
void remove_dead_code(ir::Kernel& kernel);

}  // namespace weft::passes
