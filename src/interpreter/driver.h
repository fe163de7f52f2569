#pragma once

#include "weft/weft_driver.h"

namespace weft::interpreter {

/// The `interp` driver, for `weft_instance_desc.drivers`. It holds the checker, so it is no part of the runtime.
const weft_driver* driver();

}  // namespace weft::interpreter
