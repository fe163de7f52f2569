// Stands in for the drivers of libweft_ethosu, which is opened only when one of them is asked for.
#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/platform/system.h"

namespace weft::ethosu {
namespace {

using namespace runtime;

struct Device {
    const weft_allocator& allocator;
    const weft_driver& driver;
    void* state = nullptr;
};

/// `getter` names the library's function.
const weft_driver* find_driver(void* getter, weft_error* error) {
    void* library = platform::open_library({"libweft_ethosu.so.1"}, "no Ethos-U library", error);
    if (library == nullptr) return nullptr;
    void* function = platform::find_symbol(library, static_cast<const char*>(getter));
    if (function != nullptr) return reinterpret_cast<const weft_driver* (*)()>(function)();
    weft_error_set(error, WEFT_NOT_FOUND, "the Ethos-U library lacks %s", static_cast<const char*>(getter));
    return nullptr;
}

weft_status count_devices(void* getter, const weft_allocator* allocator, uint32_t* count, weft_error* error) {
    const weft_driver* driver = find_driver(getter, error);
    return driver != nullptr ? driver->count_devices(driver->context, allocator, count, error) : WEFT_NOT_FOUND;
}

weft_status open(void* getter, const weft_host* host, void** state, weft_device_info* info, weft_error* error) {
    const weft_driver* driver = find_driver(getter, error);
    if (driver == nullptr) return WEFT_NOT_FOUND;
    auto* device = make<Device>(host->allocator, host->allocator, *driver);
    if (device == nullptr) return out_of_memory(error);
    const weft_status status = driver->open(driver->context, host, &device->state, info, error);
    if (status == WEFT_OK) {
        *state = device;
    } else {
        destroy(host->allocator, device);
    }
    return status;
}

void close(void* state) {
    auto* device = static_cast<Device*>(state);
    device->driver.close(device->state);
    destroy(device->allocator, device);
}

template <auto kCall, typename... Arguments>
auto forward(void* state, Arguments... arguments) {
    const auto& device = *static_cast<Device*>(state);
    return (device.driver.*kCall)(device.state, arguments...);
}

[[gnu::noinline]] weft_driver stand_in(const char* name, const char* getter) {
    return {.size = sizeof(weft_driver),
            .name = name,
            .context = const_cast<char*>(getter),
            .count_devices = count_devices,
            .open = open,
            .close = close,
            .allocate = forward<&weft_driver::allocate>,
            .free = forward<&weft_driver::free>,
            .load = forward<&weft_driver::load>,
            .unload = forward<&weft_driver::unload>,
            .execute = forward<&weft_driver::execute>};
}

}  // namespace

weft_driver driver() { return stand_in("ethosu", "weft_ethosu_linux_driver"); }
weft_driver sim_driver() { return stand_in("ethosu-sim", "weft_ethosu_sim_driver"); }

}  // namespace weft::ethosu
