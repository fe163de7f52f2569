#include "runtime/drivers/webgpu/copy.h"
#include "runtime/drivers/webgpu/loop_probe.h"
#include "runtime/drivers/webgpu/run.h"

namespace weft::webgpu {
namespace {

constexpr WGPUBufferUsage kArrayUsage = WGPUBufferUsage_Storage | kCopyUsage;

Device& device_of(void* device) { return *static_cast<Device*>(device); }

weft_status count_devices(void* /*context*/, const weft_allocator* allocator, uint32_t* count, weft_error* error) {
    const weft_host host{.allocator = *allocator};
    return Device(host).count(*count, error);
}

void close(void* device) { runtime::destroy(device_of(device).host.allocator, &device_of(device)); }

weft_status open(void* /*context*/, const weft_host* host, void** opened, weft_device_info* info, weft_error* error) {
    auto* device = runtime::make<Device>(host->allocator, *host);
    if (device == nullptr) return runtime::out_of_memory(error);
    const weft_status status = device->open(*info, error);
    if (status != WEFT_OK) close(device);
    *opened = status == WEFT_OK ? device : nullptr;
    return status;
}

weft_status adopt(const Api& api, const weft_memory& memory, weft_error* error) {
    WGPUBuffer buffer = buffer_of(&memory);
    if (buffer == nullptr || (api.BufferGetUsage(buffer) & kArrayUsage) != kArrayUsage) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                              "`handle` must be a WGPUBuffer with Storage, CopySrc and CopyDst usage");
    }
    const uint64_t usable = api.BufferGetSize(buffer) / kWordBytes * kWordBytes;
    if (memory.bytes > usable) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the WGPUBuffer holds %llu bytes in whole words, not %llu",
                              runtime::ULong{usable}, runtime::ULong{memory.bytes});
    }
    api.BufferAddRef(buffer);
    return WEFT_OK;
}

weft_status allocate(void* opened, weft_memory* memory, weft_error* error) {
    Device& device = device_of(opened);
    if (memory->wrapped != 0) return adopt(device.api, *memory, error);
    device.begin();
    const Owned<WGPUBuffer> buffer = device.create_buffer(memory->bytes, kArrayUsage);
    WEFT_RETURN_IF_FAILED(device.end(WEFT_OK, error));
    device.api.BufferAddRef(buffer);
    memory->handle = reinterpret_cast<uint64_t>(static_cast<WGPUBuffer>(buffer));
    return WEFT_OK;
}

void free_memory(void* device, weft_memory* memory) { device_of(device).api.BufferRelease(buffer_of(memory)); }

weft_status copy_in_scope(void* opened, const weft_copy* request, weft_error* error) {
    Device& device = device_of(opened);
    if (request->destination.memory == nullptr) WEFT_RETURN_IF_FAILED(check_loops(device, error));
    device.begin();
    return device.end(copy(device, *request, error), error);
}

template <typename Object>
void discard(void* device, void* object) {
    runtime::destroy(device_of(device).host.allocator, static_cast<Object*>(object));
}

/// Makes an object and has `fill` fill it in from `source`.
template <typename Object, typename Source, weft_status (*fill)(Device&, const Source&, Object&, weft_error*)>
weft_status build(void* opened, const Source* source, void** built, weft_error* error) {
    Device& device = device_of(opened);
    auto* object = runtime::make<Object>(device.host.allocator);
    if (object == nullptr) return runtime::out_of_memory(error);
    device.begin();
    const weft_status status = device.end(fill(device, *source, *object, error), error);
    if (status != WEFT_OK) discard<Object>(opened, object);
    *built = status == WEFT_OK ? object : nullptr;
    return status;
}

weft_status execute_in_scope(void* opened, const weft_work* /*work*/, void* run, const weft_timing* timing,
                             weft_error* error) {
    Device& device = device_of(opened);
    device.has_run = true;
    device.begin();
    return device.end(execute(device, *static_cast<const Run*>(run), timing, error), error);
}

weft_status signal(void* device, uint64_t* ticket, weft_error* /*error*/) {
    *ticket = device_of(device).signal();
    return WEFT_OK;
}

weft_status wait(void* device, uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    WEFT_RETURN_IF_FAILED(device_of(device).wait(ticket, timeout_ns, error));
    return timeout_ns == WEFT_FOREVER ? check_loops(device_of(device), error) : WEFT_OK;
}

}  // namespace

weft_driver driver() {
    return {
        .size = sizeof(weft_driver),
        .name = "webgpu",
        .count_devices = count_devices,
        .open = open,
        .close = close,
        .allocate = allocate,
        .free = free_memory,
        .copy = copy_in_scope,
        .load = build<Code, weft_code, load>,
        .unload = discard<Code>,
        .prepare = build<Run, weft_work, prepare>,
        .discard = discard<Run>,
        .execute = execute_in_scope,
        .signal = signal,
        .wait = wait,
    };
}

}  // namespace weft::webgpu
