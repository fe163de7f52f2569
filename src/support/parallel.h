#pragma once

#include <cstddef>
#include <functional>

#include "support/function_ref.h"

namespace weft {

/// Calls `work` with each number below `count`, on as many threads as the process may use, this one among them.
/// `progress`, if set, hears of each that ends, one at a time. Throws what the lowest number threw.
void for_each_in_parallel(size_t count, const std::function<void(size_t done, size_t count)>& progress,
                          FunctionRef<void(size_t)> work);

}  // namespace weft
