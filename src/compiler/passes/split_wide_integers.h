#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Carries each `i64` and `u64` as two `u32`s, the low one first: in registers, in arrays, and in parameters (where
/// the later ones move up). Needs `small_indices`, no `f64`, and `widen_narrow_values` before it. The code that it
/// writes is not all `kPlain`, so `expand_integer_ops` comes after it.
///
/// A `size_parameter` still counts the original elements, as in `own_words`.
void split_wide_integers(ir::Kernel& kernel);

}  // namespace weft::passes
