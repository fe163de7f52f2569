// Global memory: the arguments as a variant sees them, and its scratch.
#pragma once

#include <set>

#include "compiler/lower/lowering.h"

namespace weft::lower {

/// Whether every argument is dense, so that the alignment of its rows follows from its shape.
bool has_fixed_strides(Pipeline& pipeline);

/// Gives each stored stage its storage, and the variant its layouts and a scratch buffer for each such stage.
void place_arrays(Lowering& lowering, const std::set<StageId>& roots);

/// Lets stages whose lives do not overlap share scratch buffers. Runs once the dispatches are written.
void share_scratch(Lowering& lowering);

}  // namespace weft::lower
