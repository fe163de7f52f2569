#pragma once

#include "compiler/ir/kernel.h"
#include "compiler/targets/spirv/module.h"

namespace weft::spirv {

/// Writes a legalised kernel as an empty module's entry point. The global arrays after the first `bound_buffers` are
/// reached by address.
void write_function(const ir::Kernel& kernel, Module& module, uint32_t bound_buffers);

}  // namespace weft::spirv
