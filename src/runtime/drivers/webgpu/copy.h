#pragma once

#include "runtime/drivers/webgpu/transfers.h"
#include "weft/weft_driver.h"

namespace weft::webgpu {

/// Does any copy, though WebGPU's own take only whole, aligned words between two different buffers.
weft_status copy(Device& device, const weft_copy& request, weft_error* error);

}  // namespace weft::webgpu
