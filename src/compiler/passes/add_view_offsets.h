#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// No shader API asks for a binding's start to be aligned to more than this.
constexpr uint32_t kBindingAlignment = 256;

/// Lets a driver bind each global array at an aligned address at or before the view's first element. Appends one
/// `index` parameter for each global buffer, in order: how many elements lie between the two, which in a pool of
/// arrays may be any number. The driver must bind at a multiple of 16 bytes, which the buffers now promise.
///
/// Call `describe_function` before the passes for shader targets; then, where needed:
/// merge_accesses, add_view_offsets, emulate_subgroups, own_words, float_atomics_to_loops, widen_narrow_values,
/// split_wide_integers, convert_unsigned_in_halves, expand_integer_ops, classify_floats_by_bits, remove_dead_code.
void add_view_offsets(ir::Kernel& kernel);

}  // namespace weft::passes
