// A window of integers follows exactly from its neighbour's: one term leaves it, and one enters.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Returns the elements of a block, with each such sum that has an earlier neighbour among them restated that way.
ExprList run_windows(Pipeline& pipeline, ExprList elements);

/// Whether a block along `axis` would gain from that.
bool has_running_window(Pipeline& pipeline, const Stage& stage, size_t axis);

}  // namespace weft
