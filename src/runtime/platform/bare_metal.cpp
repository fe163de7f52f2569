#include "weft/bare_metal.h"

#include "runtime/bare_metal/driver.h"
#include "runtime/core/platform.h"

namespace weft::runtime {

weft_allocator platform::default_allocator() { return {}; }

void platform::sleep_while(const std::atomic<uint32_t>& /*word*/, uint32_t /*value*/) { weft_yield(); }

void platform::wake_all(const std::atomic<uint32_t>& /*word*/) {}

void platform::nap() { weft_yield(); }

/// The firmware names any other driver itself, and so links only those that it uses.
uint32_t list_builtin_drivers(weft_driver* drivers) {
    if (drivers != nullptr) *drivers = bare_metal::kDriver;
    return 1;
}

}  // namespace weft::runtime

[[gnu::weak]] uint64_t weft_get_nanoseconds() { return 0; }

[[gnu::weak]] void weft_yield() {}
