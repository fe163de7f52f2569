// How a GPU's dispatch is launched so that its second-level cache serves it best.
#pragma once

#include "compiler/lower/tile_grid.h"

namespace weft::lower {

/// Large dispatches go forwards and backwards in turn, so that each starts with what the last one left in the cache.
TileOrder choose_tile_order(Lowering& lowering, const Group& group, const Layout& layout);

/// How many groups a multiprocessor should hold, or 0 for as many as fit. Threads that each move many bytes would push
/// what their neighbours still need out of the cache. Fewer of them, with more registers, load it all at once.
uint32_t choose_residency(Lowering& lowering, const Group& group, const Layout& layout);

}  // namespace weft::lower
