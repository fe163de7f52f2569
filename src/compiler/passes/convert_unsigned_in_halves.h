#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Casts a `u32` that may reach 2^31 to `f32` as the sum of its halves, which rounds once. SwiftShader's own
/// conversion rounds twice there. Runs after `split_wide_integers`, which writes such casts.
void convert_unsigned_in_halves(ir::Kernel& kernel);

}  // namespace weft::passes
