#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Makes each thread a subgroup of its own, for devices with no subgroup operations.
void emulate_subgroups(ir::Kernel& kernel);

}  // namespace weft::passes
