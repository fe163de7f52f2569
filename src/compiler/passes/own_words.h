#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Turns every array of 8- or 16-bit elements or bools into one of `u32`, for targets with no narrow storage. A store
/// is plain for each word that it covers, and uses `atomic_and` and `atomic_or` on the others, so it never disturbs a
/// neighbour. Runs after `merge_accesses`, which tells neighbouring accesses from scatters, and after
/// `add_view_offsets`: element 0 must start a word. A binding must reach to the end of its last word.
///
/// Small arrays that no one outside sees get a word for each element. A `size_parameter` still counts the original
/// elements: size such an array from its bytes, as `describe_function` recorded them before this pass.
///
/// With `native_globals`, global arrays are left as they are.
void own_words(ir::Kernel& kernel, bool native_globals = false);

}  // namespace weft::passes
