#include "runtime/core/instance.h"

#include "runtime/core/error.h"

using namespace weft::runtime;

namespace {

bool is_complete(const weft_driver& driver) {
    return driver.name != nullptr && driver.count_devices != nullptr && driver.open != nullptr &&
           driver.close != nullptr && driver.allocate != nullptr && driver.free != nullptr && driver.load != nullptr &&
           driver.unload != nullptr && driver.execute != nullptr &&
           (driver.prepare == nullptr) == (driver.discard == nullptr) &&
           (driver.signal == nullptr) == (driver.wait == nullptr);
}

weft_status list_drivers(weft_instance& instance, const weft_instance_desc& desc, weft_error* error) {
    Array<weft_driver>& drivers = instance.drivers;
    if (!drivers.resize(instance.allocator, list_builtin_drivers(nullptr))) return out_of_memory(error);
    list_builtin_drivers(drivers.data());
    for (uint32_t i = 0; i < desc.driver_count; ++i) {
        const weft_driver driver = read_sized(desc.drivers == nullptr ? nullptr : desc.drivers[i]);
        if (!is_complete(driver)) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                                  "driver %u lacks its size, its name or a call that it must have", i);
        }
        size_t place = 0;
        while (place < drivers.size() && !same_text(drivers[place].name, driver.name)) ++place;
        if (!drivers.resize(instance.allocator, max(drivers.size(), place + 1))) return out_of_memory(error);
        drivers[place] = driver;
    }
    return WEFT_OK;
}

}  // namespace

const weft_driver* weft_instance::find_driver(const char* name, size_t length, weft_error* error) const {
    for (const weft_driver& driver : drivers) {
        if (strncmp(driver.name, name, length) == 0 && driver.name[length] == 0) return &driver;
    }
    weft_error_set(error, WEFT_NOT_FOUND, "there is no device '%.*s'; the drivers are", static_cast<int>(length), name);
    for (const weft_driver& driver : drivers) append(error, "%s %s", &driver == drivers.data() ? "" : ",", driver.name);
    return nullptr;
}

weft_status weft_instance_create(const weft_instance_desc* given, weft_instance** result, weft_error* error) {
    if (!clear(result)) return null_argument(__func__, error);
    const weft_instance_desc desc = read_sized(given);
    const weft_allocator allocator =
        desc.allocator.allocate != nullptr ? desc.allocator : platform::default_allocator();
    if (allocator.allocate == nullptr || allocator.free == nullptr) return null_argument(__func__, error);
    auto* instance = make<weft_instance>(allocator);
    if (instance == nullptr) return out_of_memory(error);
    instance->allocator = allocator;
    const weft_status status = list_drivers(*instance, desc, error);
    return yield(status, instance, result, weft_instance_release);
}

void weft_instance_retain(weft_instance* instance) { retain(instance); }

void weft_instance_release(weft_instance* instance) {
    if (drop(instance)) destroy(instance->allocator, instance);
}

const char* weft_instance_get_driver_name(const weft_instance* instance, uint32_t index) {
    return instance != nullptr && index < instance->drivers.size() ? instance->drivers[index].name : nullptr;
}

weft_status weft_instance_count_devices(weft_instance* instance, const char* name, uint32_t* count, weft_error* error) {
    if (instance == nullptr || name == nullptr || count == nullptr) return null_argument(__func__, error);
    *count = 0;
    const weft_driver* driver = instance->find_driver(name, strlen(name), error);
    if (driver == nullptr) return WEFT_NOT_FOUND;
    const SomeError some(error);
    return driver->count_devices(driver->context, &instance->allocator, count, some);
}
