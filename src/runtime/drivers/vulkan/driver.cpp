// The Vulkan driver's table.
#include "runtime/drivers/vulkan/code.h"
#include "runtime/drivers/vulkan/copy.h"
#include "runtime/drivers/vulkan/recording.h"

namespace weft::vulkan {
namespace {

Device& device_of(void* device) { return *static_cast<Device*>(device); }

/// Hands over a new object once `start` has succeeded on it.
template <typename T, typename Start>
weft_status deliver(const weft_allocator& allocator, T* object, void** result, weft_error* error, Start start) {
    if (object == nullptr) return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of host memory");
    const weft_status status = start(*object);
    if (status == WEFT_OK) {
        *result = object;
    } else {
        runtime::destroy(allocator, object);
    }
    return status;
}

weft_status count_devices(void*, const weft_allocator*, uint32_t* count, weft_error* error) {
    Instance instance;
    WEFT_RETURN_IF_FAILED(instance.open(VK_NULL_HANDLE, error));
    VkPhysicalDevice handles[kMostAdapters];
    *count = list_adapters(instance, handles);
    return *count != 0 ? WEFT_OK : weft_error_set(error, WEFT_NOT_FOUND, "no device can compute with Vulkan 1.1");
}

weft_status open(void*, const weft_host* host, void** device, weft_device_info* info, weft_error* error) {
    return deliver(host->allocator, runtime::make<Device>(host->allocator, host->allocator), device, error,
                   [&](Device& made) { return made.open(*host, *info, error); });
}

void close(void* device) { runtime::destroy(device_of(device).allocator, &device_of(device)); }

weft_status allocate(void* handle, weft_memory* memory, weft_error* error) {
    Device& device = device_of(handle);
    if (memory->wrapped == 0) {
        return deliver(device.allocator, runtime::make<Buffer>(device.allocator), &memory->state, error,
                       [&](Buffer& buffer) {
                           const weft_status status = device.allocate(memory->bytes, Placement::Device, buffer, error);
                           memory->handle = __builtin_bit_cast(uint64_t, buffer.handle);
                           return status;
                       });
    }
    if (memory->handle == 0)
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "Vulkan wraps a VkBuffer, given in `handle`");
    if (memory->bytes == 0 || memory->bytes % kPieceBytes != 0) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                              "a wrapped VkBuffer's size must be a positive multiple of %u, and this one's is %llu",
                              kPieceBytes, static_cast<unsigned long long>(memory->bytes));
    }
    return WEFT_OK;
}

void free_memory(void* device, weft_memory* memory) {
    if (memory->wrapped != 0) return;
    auto* buffer = static_cast<Buffer*>(memory->state);
    device_of(device).release(*buffer);
    runtime::destroy(device_of(device).allocator, buffer);
}

weft_status copy(void* device, const weft_copy* copy, weft_error* error) {
    return copy_runs(device_of(device), *copy, error);
}

weft_status load(void* handle, const weft_code* code, void** loaded, weft_error* error) {
    Device& device = device_of(handle);
    return deliver(device.allocator, runtime::make<Code>(device.allocator, device, *code), loaded, error,
                   [&](Code& made) { return made.load(error); });
}

void unload(void* device, void* loaded) { runtime::destroy(device_of(device).allocator, static_cast<Code*>(loaded)); }

weft_status prepare(void* handle, const weft_work* work, void** prepared, weft_error* error) {
    Device& device = device_of(handle);
    return deliver(device.allocator, runtime::make<Recording>(device.allocator, device), prepared, error,
                   [&](Recording& made) { return made.prepare(*work, error); });
}

void discard(void* device, void* prepared) {
    runtime::destroy(device_of(device).allocator, static_cast<Recording*>(prepared));
}

weft_status execute(void*, const weft_work*, void* prepared, const weft_timing* timing, weft_error* error) {
    auto& recording = *static_cast<Recording*>(prepared);
    return timing != nullptr ? recording.execute_timed(*timing, error) : recording.execute(error);
}

weft_status signal(void* device, uint64_t* ticket, weft_error*) {
    *ticket = device_of(device).ticket();
    return WEFT_OK;
}

weft_status wait(void* device, uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    WEFT_RETURN_IF_FAILED(device_of(device).wait(ticket, timeout_ns, error));
    return device_of(device).check_loops(error);
}

}  // namespace

weft_driver driver() {
    return {.size = sizeof(weft_driver),
            .name = "vulkan",
            .count_devices = count_devices,
            .open = open,
            .close = close,
            .allocate = allocate,
            .free = free_memory,
            .copy = copy,
            .load = load,
            .unload = unload,
            .prepare = prepare,
            .discard = discard,
            .execute = execute,
            .signal = signal,
            .wait = wait};
}

}  // namespace weft::vulkan
