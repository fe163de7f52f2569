// Which stages can be computed together with a large product, a strip at a time.
#pragma once

#include <map>
#include <set>

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

struct StripMembers {
    /// A reduction that runs across the strips, so that each adds a part of it.
    struct Total {
        StageId stage = 0;
        Expr reduce = 0;
        Expr variable = 0;  ///< Of the range that the strips cut.
    };

    Bounds whole;                    ///< Of the axis that is cut.
    std::map<StageId, size_t> axes;  ///< Each member, and which of its axes that is.
    std::set<StageId> wide;          ///< The members as large as the product, of which only a strip is held.
    std::vector<Total> totals;
    /// How many stages read a wide member, but must wait for all the strips. For them it is computed again.
    int late_readers = 0;
    size_t late_products = 0;  ///< Those of them that multiply it.
};

/// Returns nothing if the product, or a stage as large that follows from it, is needed whole.
std::optional<StripMembers> find_strip_members(Pipeline& pipeline, StageId product, size_t axis);

}  // namespace weft::transforms
