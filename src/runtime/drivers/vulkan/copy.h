#pragma once

#include "runtime/drivers/vulkan/device.h"

namespace weft::vulkan {

/// The driver table's `copy`. The host's side passes through `Device::staging`.
weft_status copy_runs(Device& device, const weft_copy& copy, weft_error* error);

}  // namespace weft::vulkan
