// How far one turn of a loop reads from the place that it writes. So many turns of that bound a region's halo.
#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/entry.h"

namespace weft::region {

/// For each axis of the arrays that a loop carries. None where a turn may read anywhere along it.
using Reach = std::vector<std::optional<int64_t>>;

/// Returns the reach of each loop; or nothing if some loop ends on its data, holds another, or reads anywhere at all.
std::optional<std::vector<Reach>> reaches_of_loops(const graph::Entry& entry);

}  // namespace weft::region
