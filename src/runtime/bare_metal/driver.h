#pragma once

#include "weft/weft_driver.h"

namespace weft::bare_metal {

/// The device "cpu" of a Cortex-M. It calls a variant's code where the bundle lies, one group after another.
extern const weft_driver kDriver;

}  // namespace weft::bare_metal
