// lavapipe allows a thread 65,535 turns of all its loops together, and then silently runs each loop once. So there one
// more loop, at the end of each shader, tells whether that happened.
#pragma once

#include "runtime/drivers/webgpu/device.h"

namespace weft::webgpu {

constexpr uint64_t kLoopStatusBytes = 16;

/// Writes `text` with the probe, if it marks a place for one. False when there is no memory.
bool add_loop_probe(const Device& device, const char* text, uint32_t binding, runtime::Array<char>& probed);

/// Fails if a probe has fired since the last call. On lavapipe it waits for the work so far.
weft_status check_loops(Device& device, weft_error* error);

}  // namespace weft::webgpu
