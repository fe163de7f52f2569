#pragma once

#include "weft/weft.h"

namespace weft::runtime {

/// Opens the device that the name "best" stands for: see `weft_device_desc`.
weft_status open_best_device(weft_instance* instance, weft_device_desc desc, weft_device** result, weft_error* error);

}  // namespace weft::runtime
