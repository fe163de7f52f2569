#pragma once

#include "tosa/split.h"

namespace weft::tosa {

/// Returns the entry that computes one step for the CPU. Its parameters are those of `entry` that are not outputs, then
/// the step's inputs, then those of its outputs that are not `inout`.
graph::Entry cpu_entry(const graph::Entry& entry, const Step& step);

}  // namespace weft::tosa
