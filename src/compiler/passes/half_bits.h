// Exact conversions of `f16` and `bf16` in 32-bit operations, none of which meets a subnormal `f32` in arithmetic.
#pragma once

#include "compiler/ir/term.h"

namespace weft::passes {

/// The `f32` that the low 16 bits of a `u32` encode.
ir::Term decode_half(Type half, ir::Term bits);

/// Rounds an `f32` to nearest, ties to even, and gives the encoding as a `u32`.
ir::Term encode_half(Type half, ir::Term value);

/// Converts a number of 32 bits or more to an `f32` that rounds to `half` just as the number itself does.
ir::Term to_f32_before_half(Type half, ir::Term value);

}  // namespace weft::passes
