// Kept stages that read the same values, as the real and imaginary parts of a butterfly do, share one loop on a GPU.
#pragma once

#include "compiler/lower/lowering.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

struct JointMembers {
    Expr value = 0;  ///< In the first member's variables: its own value, or a tuple that starts with it.
    std::vector<StageId> others;
};

/// Returns the member `first`, with as many of those after it as gain by its loop.
JointMembers join_members(Lowering& lowering, const std::vector<Kept>& members, size_t first);

}  // namespace weft::lower
