// CUDA: one context and one stream, either ours or the caller's.
#include "runtime/drivers/cuda/device.h"

namespace weft::cuda {
namespace {

using namespace runtime;

weft_status count_devices(void* /*context*/, const weft_allocator* /*allocator*/, uint32_t* count, weft_error* error) {
    Api api;
    WEFT_RETURN_IF_FAILED(api.open(error));
    int found = 0;
    WEFT_RETURN_IF_FAILED(api.check(api.count_devices(&found), "count its devices", error));
    *count = static_cast<uint32_t>(found);
    return WEFT_OK;
}

weft_status take_primary_context(Device& device, uint32_t index, weft_error* error) {
    const Api& api = device.api;
    int count = 0;
    WEFT_RETURN_IF_FAILED(api.check(api.count_devices(&count), "count its devices", error));
    if (index >= static_cast<uint32_t>(count)) {
        return weft_error_set(error, WEFT_NOT_FOUND, "there is no device cuda:%u; this machine has %d", index, count);
    }
    WEFT_RETURN_IF_FAILED(
        api.check(api.get_device(&device.ordinal, static_cast<int>(index)), "find the device", error));
    WEFT_RETURN_IF_FAILED(
        api.check(api.retain_primary(&device.native.context, device.ordinal), "open the device", error));
    device.owns_context = true;
    return WEFT_OK;
}

weft_status describe(Device& device, weft_device_info& info, weft_error* error) {
    const Api& api = device.api;
    Result result = api.current_device(&device.ordinal);
    const auto attribute = [&](int which) {
        int value = 0;
        if (result == kSuccess) result = api.device_attribute(&value, which, device.ordinal);
        return static_cast<uint32_t>(value);
    };
    for (int axis = 0; axis < 3; ++axis) {
        device.max_grid[axis] = attribute(kMaxGridDimX + axis);
        info.max_group_size[axis] = attribute(kMaxBlockDimX + axis);
    }
    const uint32_t major = attribute(kComputeCapabilityMajor);
    info.features =
        WEFT_FEATURE_FLOAT16 | WEFT_FEATURE_FLOAT64 | WEFT_FEATURE_INT64 | WEFT_FEATURE_NARROW_STORAGE |
        WEFT_FEATURE_FLOAT_ATOMIC_ADD | WEFT_FEATURE_SUBGROUPS | WEFT_FEATURE_STRICT_FLOAT |
        (major >= 7 ? WEFT_FEATURE_SM70 : 0) | (major >= 8 ? WEFT_FEATURE_SM80 : 0) |
        (major >= 9 ? WEFT_FEATURE_SM90 : 0) |
        (major == 9 && api.encode_map != nullptr && attribute(kComputeCapabilityMajor + 1) == 0 ? WEFT_FEATURE_SM90A
                                                                                                : 0);
    info.flags = WEFT_DEVICE_TIMESTAMPS;
    info.name = device.name;
    info.native = &device.native;
    info.compute_units = attribute(kMultiprocessorCount);
    info.subgroup_size = attribute(kWarpSize);
    info.max_group_threads = attribute(kMaxThreadsPerBlock);
    info.max_shared_bytes = device.max_shared_bytes = attribute(kMaxSharedMemoryPerBlockOptin);
    size_t memory = 0;
    if (result == kSuccess) result = api.device_memory(&memory, device.ordinal);
    if (result == kSuccess) result = api.device_name(device.name, sizeof device.name - 1, device.ordinal);
    info.memory_bytes = memory;
    return api.check(result, "describe the device", error);
}

weft_status start(Device& device, const weft_host& host, weft_device_info& info, weft_error* error) {
    WEFT_RETURN_IF_FAILED(device.api.open(error));
    device.native = read_sized(static_cast<const weft_cuda_native*>(host.native));
    if (device.native.context == nullptr) WEFT_RETURN_IF_FAILED(take_primary_context(device, host.index, error));
    const Current current(&device);
    const Api& api = device.api;
    WEFT_RETURN_IF_FAILED(describe(device, info, error));
    if (host.native == nullptr) {
        WEFT_RETURN_IF_FAILED(
            api.check(api.create_stream(&device.native.stream, kStreamNonBlocking), "create a stream", error));
        device.owns_stream = true;
    }
    for (Event& event : device.events) {
        WEFT_RETURN_IF_FAILED(api.check(api.create_event(&event, kEventDisableTiming), "create an event", error));
    }
    return WEFT_OK;
}

void close(void* state) {
    auto* device = static_cast<Device*>(state);
    const Api& api = device->api;
    if (device->native.context != nullptr) {
        const Current current(device);
        for (Event event : device->events) {
            if (event != nullptr) api.destroy_event(event);
        }
        if (device->copy_module != nullptr) api.unload_module(device->copy_module);
        if (device->owns_stream) api.destroy_stream(device->native.stream);
    }
    if (device->owns_context) api.release_primary(device->ordinal);
    destroy(device->allocator, device);
}

weft_status open(void* /*context*/, const weft_host* host, void** state, weft_device_info* info, weft_error* error) {
    auto* device = make<Device>(host->allocator);
    if (device == nullptr) return out_of_memory(error);
    device->allocator = host->allocator;
    const weft_status status = start(*device, *host, *info, error);
    if (status == WEFT_OK) {
        *state = device;
    } else {
        close(device);
    }
    return status;
}

weft_status allocate(void* state, weft_memory* memory, weft_error* error) {
    if (memory->wrapped != 0) {
        if (memory->pointer != nullptr) return WEFT_OK;
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "CUDA wraps a pointer, not a handle");
    }
    const Current current(state);
    Address address = 0;
    const weft_status status = current.api.check(current.api.allocate(&address, memory->bytes), "allocate", error);
    if (status != WEFT_OK) append(error, "; %llu bytes were wanted", ULong{memory->bytes});
    memory->pointer = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): never followed here.
    return status;
}

void free(void* state, weft_memory* memory) {
    if (memory->wrapped == 0) Current(state).api.free(reinterpret_cast<Address>(memory->pointer));
}

weft_status signal(void* state, uint64_t* ticket, weft_error* error) {
    const Current current(state);
    Device& device = current.device;
    const Locked locked(device.lock);
    Event event = device.events[(device.last_ticket + 1) % Device::kEvents];
    WEFT_RETURN_IF_FAILED(
        current.api.check(current.api.record_event(event, device.stream()), "record an event", error));
    *ticket = ++device.last_ticket;
    return WEFT_OK;
}

/// Polls, as CUDA's own waits do by default, and sleeps between polls once the work has proved long.
weft_status wait(void* state, uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    constexpr uint64_t kBusyNs = 1'000'000;
    const Current current(state);
    const uint64_t start = weft_get_nanoseconds();
    while (true) {
        const Result result = current.api.query_event(current.device.events[ticket % Device::kEvents]);
        if (result != kNotReady) return current.api.check(result, "finish its work", error);
        const uint64_t waited = weft_get_nanoseconds() - start;
        if (waited >= timeout_ns) return WEFT_TIMEOUT;
        if (waited > kBusyNs) platform::nap();
    }
}

}  // namespace

weft_driver driver() {
    return {.size = sizeof(weft_driver),
            .flags = WEFT_DRIVER_CONCURRENT,
            .name = "cuda",
            .count_devices = count_devices,
            .open = open,
            .close = close,
            .allocate = allocate,
            .free = free,
            .copy = copy,
            .load = load,
            .unload = unload,
            .execute = execute,
            .signal = signal,
            .wait = wait};
}

}  // namespace weft::cuda
