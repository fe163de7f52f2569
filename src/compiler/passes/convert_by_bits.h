#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Casts an integer that fits 16 bits to `f32` by putting it under an exponent and subtracting that. NVIDIA's shader
/// compiler converts the bytes of a word at an eighth of that rate. The target must honour `kInFormula`.
void convert_by_bits(ir::Kernel& kernel);

}  // namespace weft::passes
