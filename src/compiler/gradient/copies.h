// The statements come with a new stage for each version of an array. These undo what of that is mere copying.
#pragma once

#include "compiler/gradient/statements.h"

namespace weft::gradient {

/// Makes the readers of a copy that never changes read the original.
void skip_copies(Pipeline& pipeline, Block& block);

/// Where a `var` is copied, updated and copied back, updates it directly, so that a turn costs only what it touches.
void change_in_place(Pipeline& pipeline, Block& block);

}  // namespace weft::gradient
