// What the transforms that change how arrays lie in memory have in common.
#pragma once

#include <set>

#include "compiler/bounds/pipeline.h"
#include "support/function_ref.h"

namespace weft::transforms {

using Order = std::vector<size_t>;  ///< For each axis, the one that it was.

template <typename Items>
Items reordered(const Items& items, const Order& order) {
    Items result;
    for (const size_t axis : order) result.push_back(items[axis]);
    return result;
}

Order with_last(size_t rank, size_t axis);

/// Returns the stages that are used other than by reads, and so must stay as they are.
std::set<StageId> pinned_stages(Pipeline& pipeline);

void rewrite_reads(Pipeline& pipeline, Stage& stage, FunctionRef<Expr(Expr read)> rule);

/// Returns how many of a product's columns of weights should lie together: the most that leave few to spare.
int64_t block_for(int64_t columns);

}  // namespace weft::transforms
