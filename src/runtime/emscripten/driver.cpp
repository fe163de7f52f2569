// The browser's WebGPU, through the driver of the JavaScript module.
#include "runtime/core/error.h"
#include "runtime/core/platform.h"
#include "runtime/drivers/webgpu/copy.h"
#include "runtime/emscripten/bridge.h"

namespace weft::webgpu {

class Device {
  public:
    const weft_host& host;
    uint32_t handle = 0;
    weft_js_facts facts = {};
};

uint64_t create_staging(Device& device, uint64_t bytes) {
    weft_memory memory = {.bytes = bytes};
    weft_js_allocate(device.handle, &memory, runtime::SomeError(nullptr));
    return memory.handle;
}

void release_staging(Device& /*device*/, uint64_t buffer) {
    const weft_memory memory = {.handle = buffer};
    weft_js_free(&memory);
}

weft_status write_words(Device& device, const Range& to, const void* data, weft_error* error) {
    return weft_js_write(device.handle, &to, data, error);
}

weft_status copy_words(Device& device, const Range& to, const Range& from, weft_error* error) {
    return weft_js_copy(device.handle, &to, &from, error);
}

weft_status read_bytes(Device& device, const Range& from, void* data, weft_error* error) {
    return weft_js_read(device.handle, &from, data, error);
}

weft_status run_copier(Device& device, const CopierRun& run, weft_error* error) {
    return weft_js_run_copier(device.handle, &run, error);
}

namespace {

Device& device_of(void* device) { return *static_cast<Device*>(device); }

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count, weft_error* error) {
    WEFT_RETURN_IF_FAILED(weft_js_probe(error));
    *count = 1;
    return WEFT_OK;
}

void describe(Device& device, weft_device_info& info) {
    weft_js_describe(device.handle, &device.facts);
    const weft_js_facts& facts = device.facts;
    info.flags = WEFT_DEVICE_WHOLE_BUFFER_HAZARDS | (facts.is_software != 0 ? WEFT_DEVICE_SOFTWARE : 0);
    info.name = facts.name;
    info.features = static_cast<weft_features>(facts.features);
    info.compute_units = static_cast<uint32_t>(facts.compute_units);
    info.subgroup_size = static_cast<uint32_t>(facts.subgroup_size);
    info.max_group_threads = static_cast<uint32_t>(facts.max_group_threads);
    info.max_shared_bytes = static_cast<uint32_t>(facts.max_shared_bytes);
    info.max_binding_bytes = static_cast<uint64_t>(facts.max_binding_bytes);
    info.max_buffer_bytes = static_cast<uint64_t>(facts.max_buffer_bytes);
}

weft_status open(void* /*context*/, const weft_host* host, void** opened, weft_device_info* info, weft_error* error) {
    if (host->index != 0)
        return weft_error_set(error, WEFT_NOT_FOUND, "there is no device webgpu:%u, only webgpu:0", host->index);
    if (host->native != nullptr) {
        return weft_error_set(error, WEFT_UNSUPPORTED,
                              "under Emscripten, pass your own GPUDevice as Module.preinitializedWebGPUDevice");
    }
    uint32_t handle = 0;
    WEFT_RETURN_IF_FAILED(weft_js_adopt(&handle, error));
    if (handle == 0) WEFT_RETURN_IF_FAILED(weft_js_request(&handle, error));
    auto* device = runtime::make<Device>(host->allocator, *host, handle);
    if (device == nullptr) {
        weft_js_close(handle);
        return runtime::out_of_memory(error);
    }
    describe(*device, *info);
    *opened = device;
    return WEFT_OK;
}

void close(void* opened) {
    Device& device = device_of(opened);
    weft_js_close(device.handle);
    runtime::destroy(device.host.allocator, &device);
}

weft_status allocate(void* device, weft_memory* memory, weft_error* error) {
    return weft_js_allocate(device_of(device).handle, memory, error);
}

weft_status load(void* device, const weft_code* code, void** loaded, weft_error* error) {
    return weft_js_load(device_of(device).handle, code, loaded, error);
}

weft_status execute(void* device, const weft_work* work, void* /*prepared*/, const weft_timing* /*timing*/,
                    weft_error* error) {
    return weft_js_execute(device_of(device).handle, work, error);
}

weft_status signal(void* device, uint64_t* ticket, weft_error* /*error*/) {
    *ticket = static_cast<uint64_t>(weft_js_signal(device_of(device).handle));
    return WEFT_OK;
}

/// Suspends only if it must, so that a program that never waits needs neither JSPI nor Asyncify.
weft_status wait(void* device, uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    const uint32_t handle = device_of(device).handle;
    const weft_status status = weft_js_poll(handle, static_cast<double>(ticket), error);
    if (status != WEFT_TIMEOUT || timeout_ns == 0) return status;
    return weft_js_wait(handle, static_cast<double>(ticket), static_cast<double>(timeout_ns) / 1e6, error);
}

constexpr weft_driver kDriver = {
    .size = sizeof(weft_driver),
    .flags = WEFT_DRIVER_CONCURRENT,  // An event's handler may call while another call is suspended.
    .name = "webgpu",
    .count_devices = count_devices,
    .open = open,
    .close = close,
    .allocate = allocate,
    .free = [](void*, weft_memory* memory) { weft_js_free(memory); },
    .copy = [](void* device, const weft_copy* request,
               weft_error* error) { return copy(device_of(device), *request, error); },
    .load = load,
    .unload = [](void*, void* loaded) { weft_js_unload(loaded); },
    .execute = execute,
    .signal = signal,
    .wait = wait,
};

}  // namespace
}  // namespace weft::webgpu

uint32_t weft::runtime::list_builtin_drivers(weft_driver* drivers) {
    if (drivers != nullptr) drivers[0] = webgpu::kDriver;
    return 1;
}
