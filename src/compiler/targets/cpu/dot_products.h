#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Of two 16-bit terms, on x86 and wasm; or the mixed one, with VNNI. There LLVM also joins the first's addition to it.
Term emit_dot_product(Context& context, const ir::Instruction& instruction);

}  // namespace weft::cpu
