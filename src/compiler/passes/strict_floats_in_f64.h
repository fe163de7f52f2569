#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Gives `f32` arithmetic its IEEE results on a device that flushes subnormals and divides roughly, by doing it in
/// `f64`, which has over twice the digits and no subnormal in that range. The maths functions stay as they are, so
/// this runs before `expand_maths`, and after `widen_narrow_values`.
void strict_floats_in_f64(ir::Kernel& kernel);

}  // namespace weft::passes
