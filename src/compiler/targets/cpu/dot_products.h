#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Of two 16-bit terms, on x86 and wasm. With VNNI, LLVM joins the addition to the multiplication.
Term emit_dot_product(Context& context, const ir::Instruction& instruction);

}  // namespace weft::cpu
