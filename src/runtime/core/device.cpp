// The device and fence handles.
#include "runtime/core/device.h"

#include "runtime/core/best_device.h"

using namespace weft::runtime;

struct weft_fence : Counted {
    weft_device* device = nullptr;
    Mark mark;
};

namespace {

/// Reads "NAME" or "NAME:INDEX".
weft_status choose_driver(weft_device& device, const char* name, weft_error* error) {
    size_t length = 0;
    while (name[length] != 0 && name[length] != ':') ++length;
    device.driver = device.instance->find_driver(name, length, error);
    if (device.driver == nullptr) return WEFT_NOT_FOUND;
    if (name[length] == 0) return WEFT_OK;
    constexpr uint32_t kMaxIndex = 99'999;
    const char* digit = name + length + 1;
    do {
        if (*digit < '0' || *digit > '9' || device.host.index > kMaxIndex) {
            return weft_error_set(error, WEFT_NOT_FOUND, "there is no device '%s'; write '%s' or '%s:0'", name,
                                  device.driver->name, device.driver->name);
        }
        device.host.index = device.host.index * 10 + static_cast<uint32_t>(*digit - '0');
    } while (*++digit != 0);
    return WEFT_OK;
}

bool is_like_a_gpu(const weft_driver& driver, const weft_device_info& info) {
    const uint64_t limits = info.max_group_threads | info.max_group_size[0] | info.max_group_size[1] |
                            info.max_group_size[2] | info.max_binding_bytes | info.max_buffer_bytes;
    return driver.signal != nullptr || driver.copy != nullptr || limits != 0 || info.subgroup_size != 0 ||
           (info.flags & WEFT_DEVICE_WHOLE_BUFFER_HAZARDS) != 0;
}

weft_status open_driver(weft_device& device, const weft_device_desc& desc, weft_error* error) {
    if (!device.label.assign(device.allocator(), desc.label)) return out_of_memory(error);
    WEFT_RETURN_IF_FAILED(choose_driver(device, desc.name, error));
    const weft_driver& driver = *device.driver;
    weft_device_info& info = device.info;
    info = {.size = sizeof info, .driver = driver.name, .target = driver.name};
    WEFT_RETURN_IF_FAILED(driver.open(driver.context, &device.host, &device.state, &info, error));
    device.accesses = 0;
    device.host.native = nullptr;

    if (driver.copy == nullptr && !device.has(WEFT_DEVICE_HOST_MEMORY)) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the driver '%s' must have `copy`, or host memory",
                              driver.name);
    }
    if (!kServesGpus && is_like_a_gpu(driver, info)) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "on bare metal, '%s' may have no queue, `copy` or limits",
                              driver.name);
    }
    if (!device.target.assign(device.allocator(), info.target != nullptr ? info.target : driver.name) ||
        !device.name.assign(device.allocator(), info.name != nullptr ? info.name : driver.name)) {
        return out_of_memory(error);
    }
    info.driver = driver.name;
    info.target = device.target.get();
    info.name = device.name.get();
    info.compute_units = max<uint32_t>(info.compute_units, 1);
    return WEFT_OK;
}

/// Waits in slices, between which other threads can reach a driver that is not concurrent.
weft_status wait_for(weft_device& device, const Mark& mark, uint64_t timeout_ns, weft_error* error) {
    if (!device.has_queue()) return Access(device).check(error);
    constexpr uint64_t kSliceNs = 5'000'000;
    const uint64_t start = mark.has_ticket ? weft_get_nanoseconds() : 0;
    for (uint64_t waited = 0;; waited = min(weft_get_nanoseconds() - start, timeout_ns)) {
        {
            Access access(device);
            WEFT_RETURN_IF_FAILED(access.check(error));
            const weft_status status = access.wait(mark, min(timeout_ns - waited, kSliceNs), error);
            if (status != WEFT_TIMEOUT) return labelled(status, "device", device.label.get(), error);
        }
        if (weft_get_nanoseconds() - start >= timeout_ns) {
            return weft_error_set(error, WEFT_TIMEOUT, "the work is not done after %llu ns", ULong{timeout_ns});
        }
        if (device.accesses.load(std::memory_order_relaxed) != 0) platform::nap();
    }
}

weft_status mark_end(weft_device& device, Mark& mark, weft_error* error) {
    Access access(device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    return labelled(access.mark(mark, error), "device", device.label.get(), error);
}

}  // namespace

weft_status weft::runtime::signal_fence(weft_fence* fence, weft_error* error) {
    if (fence == nullptr || !fence->device->has_queue()) return WEFT_OK;
    Mark mark;
    WEFT_RETURN_IF_FAILED(mark_end(*fence->device, mark, error));
    const Locked locked(fence->device->lock);
    if (mark.submissions >= fence->mark.submissions) fence->mark = mark;
    return WEFT_OK;
}

weft_status weft::runtime::check_fence(const weft_fence* fence, const weft_device& device, weft_error* error) {
    if (fence == nullptr || fence->device == &device) return WEFT_OK;
    return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the fence belongs to another device");
}

weft_status weft_device_open(weft_instance* instance, const weft_device_desc* given, weft_device** result,
                             weft_error* error) {
    const weft_device_desc desc = read_sized(given);
    if (!clear(result) || instance == nullptr || desc.name == nullptr) return null_argument(__func__, error);
    if (!kIsBareMetal && same_text(desc.name, "best")) return open_best_device(instance, desc, result, error);
    auto* device = make<weft_device>(instance->allocator);
    if (device == nullptr) return out_of_memory(error);
    device->instance = retain(instance);
    device->host = {.size = sizeof(weft_host),
                    .threads = desc.threads,
                    .native = desc.native,
                    .allocator = instance->allocator,
                    .thread_pool = desc.thread_pool,
                    .hooks = desc.hooks,
                    .cpu = instance->find_driver("cpu", 3, nullptr)};
    const SomeError some(error);
    const weft_status status = labelled(open_driver(*device, desc, some), "device", desc.label, some);
    return yield(status, device, result, weft_device_release);
}

void weft_device_retain(weft_device* device) { retain(device); }

void weft_device_release(weft_device* device) {
    if (!drop(device)) return;
    if ((device->accesses.fetch_or(1) & 1U) == 0) Access(*device).close();
    weft_instance* instance = device->instance;
    destroy(instance->allocator, device);
    weft_instance_release(instance);
}

void weft_device_destroy(weft_device* device) {
    if (device == nullptr || (device->accesses.fetch_or(1) & 1U) != 0) return;
    while (device->accesses.load(std::memory_order_acquire) != 1) platform::nap();
    Access(*device).close();
}

void weft_device_get_info(const weft_device* device, weft_device_info* info) {
    if (device == nullptr) return;
    weft_device_info result = device->info;
    if ((device->accesses.load() & 1U) != 0) result.native = nullptr;
    write_sized(info, result);
}

weft_status weft_device_finish(weft_device* device, weft_error* error) {
    if (device == nullptr) return null_argument(__func__, error);
    const SomeError some(error);
    Mark end;
    WEFT_RETURN_IF_FAILED(mark_end(*device, end, some));
    return wait_for(*device, end, WEFT_FOREVER, some);
}

weft_status weft_fence_create(weft_device* device, weft_fence** result, weft_error* error) {
    if (!clear(result) || device == nullptr) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(Access(*device).check(error));
    *result = make<weft_fence>(device->allocator());
    if (*result == nullptr) return out_of_memory(error);
    (*result)->device = retain(device);
    return WEFT_OK;
}

void weft_fence_retain(weft_fence* fence) { retain(fence); }

void weft_fence_release(weft_fence* fence) {
    if (!drop(fence)) return;
    weft_device* device = fence->device;
    destroy(device->allocator(), fence);
    weft_device_release(device);
}

weft_status weft_fence_wait(weft_fence* fence, uint64_t timeout_ns, weft_error* error) {
    if (fence == nullptr) return null_argument(__func__, error);
    Mark mark;
    if (fence->device->has_queue()) {
        const Locked locked(fence->device->lock);
        if (fence->mark.submissions > fence->device->completed) mark = fence->mark;
    }
    const SomeError some(error);
    return wait_for(*fence->device, mark, timeout_ns, some);
}
