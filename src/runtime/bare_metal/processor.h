// The Cortex-M's system registers. Unprivileged code cannot reach them, and there the firmware is trusted instead.
#pragma once

#include <stddef.h>

namespace weft::bare_metal {

/// Whether Helium with floats, and scalar doubles, are present and switched on.
bool has_helium();

/// Lets instruction fetches see these bytes, which may have been written as data.
void prepare_to_execute(const void* code, size_t bytes);

}  // namespace weft::bare_metal
