#pragma once

#include "compiler/ir/kernel.h"
#include "compiler/targets/spirv/module.h"

namespace weft::spirv {

/// Writes a legalised kernel as an empty module's entry point.
void write_function(const ir::Kernel& kernel, Module& module);

}  // namespace weft::spirv
