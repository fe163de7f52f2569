// Which arguments' rows a GPU variant asks to be aligned, so that a thread can take 16 bytes of one at once.
#pragma once

#include "compiler/bounds/normalise.h"
#include "compiler/machines/machine.h"

namespace weft {

/// Returns how many of an argument's last axes are packed: the last, and each one that only constant extents follow.
uint32_t dense_axes_of(Pipeline& pipeline, const graph::Parameter& parameter);

/// Returns the bytes that an argument's rows must start at a multiple of. That is less than a vector if the array is
/// small, or if its rows are known to be less aligned than the others, as those of `W - 2` are.
uint32_t row_alignment(Pipeline& pipeline, const Machine& machine, const graph::Parameter& parameter);

/// Returns what the dimensions are multiples of, in any call whose arrays are packed and have such rows.
Multiples multiples_of_aligned_rows(Pipeline& pipeline, const Machine& machine);

}  // namespace weft
