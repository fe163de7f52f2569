#pragma once

#include <array>
#include <vector>

#include "compiler/outline.h"
#include "weft/weft.h"

namespace weft::tools {

struct DispatchTime {
    double ms = 0;
    std::array<uint32_t, 3> grid = {};  ///< All 0 for one that had no work.
};

/// One for each of the outline's dispatches. The invocation runs the variant that was outlined.
Result<std::vector<DispatchTime>> time_dispatches(const Outline& outline, weft_invocation* invocation);

}  // namespace weft::tools
