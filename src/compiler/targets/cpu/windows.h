#pragma once

#include "compiler/targets/cpu/addresses.h"

namespace weft::cpu {

/// Serves resampling, where indices rise slowly from lane to lane: if each register of lanes turns out to read within
/// a few registers of memory, loads those and permutes them, and otherwise calls `gather`. `mask` must have a lane.
/// Returns nothing where that is not worth the test.
std::optional<Terms> load_through_windows(Context& context, const Storage& storage, const IndexedAddress& address,
                                          const Mask& mask, uint32_t count, FunctionRef<Terms()> gather);

}  // namespace weft::cpu
