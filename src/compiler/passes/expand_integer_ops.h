#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// What a target does by itself with the language's meaning.
struct NativeOps {
    bool saturating_casts = false;  ///< From a float to an integer of 32 bits or more, and `f32` to `u8`.
    bool clamped_shifts = false;    ///< Of 32-bit integers, by any count.
};

/// Spells out the corner cases of integer arithmetic. Afterwards there is no `ceil_div`, and each integer `div`, `rem`,
/// `shl` and `shr` and each cast from a float to an integer is `kPlain`, unless `native` covers it. A `kPlain` cast
/// is from `f32` or `f64`, to 32 bits or more. Run `simplify` first: what it proves plain costs nothing here.
void expand_integer_ops(ir::Kernel& kernel, NativeOps native = {});

}  // namespace weft::passes
