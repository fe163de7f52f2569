#include "runtime/drivers/webgpu/loop_probe.h"

#include <stdio.h>
#include <string.h>

#include "bundle/wgsl_launch.h"

namespace weft::webgpu {
namespace {

constexpr char kProbed[] = R"(%.*s
 var probe = 0u;
 while probe < arrayLength(&status) { probe++; }
 if probe != arrayLength(&status) { status[0] = 1u; }
%s
@group(0) @binding(%u) var<storage, read_write> status: array<u32>;)";

}  // namespace

bool add_loop_probe(const Device& device, const char* text, uint32_t binding, runtime::Array<char>& probed) {
    const char* mark = strstr(text, bundle::kAfterLoops);
    if (mark == nullptr) return true;
    if (!probed.resize(device.host.allocator, strlen(text) + 2 * sizeof kProbed)) return false;
    snprintf(probed.data(), probed.size(), kProbed, static_cast<int>(mark - text), text, mark, binding);
    return true;
}

weft_status check_loops(Device& device, weft_error* error) {
    if (device.loop_status == nullptr || !device.has_run) return WEFT_OK;
    device.has_run = false;
    uint32_t fired = 0;
    const uint32_t zero = 0;
    device.begin();
    const weft_status status = device.read(device.loop_status, 0, kWordBytes, &fired, error);
    if (fired != 0) device.api.QueueWriteBuffer(device.queue, device.loop_status, 0, &zero, kWordBytes);
    WEFT_RETURN_IF_FAILED(device.end(status, error));
    if (fired == 0) return WEFT_OK;
    return weft_error_set(
        error, WEFT_DEVICE_ERROR,
        "a thread needed more than the 65535 loop iterations that lavapipe allows, so the results are "
        "incomplete; use another device, such as cpu");
}

}  // namespace weft::webgpu
