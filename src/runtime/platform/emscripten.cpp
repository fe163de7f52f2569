// A device stays on one thread, and no lock is held while a call is suspended. So nothing ever has to sleep.
#include <emscripten.h>
#include <stdlib.h>

#include "runtime/core/memory.h"
#include "runtime/core/platform.h"

namespace weft::runtime::platform {

weft_allocator default_allocator() {
    return {
        .allocate = [](void*, size_t bytes, size_t alignment) -> void* {
            void* memory = nullptr;
            return posix_memalign(&memory, max(alignment, sizeof memory), bytes) == 0 ? memory : nullptr;
        },
        .free = [](void*, void* memory, size_t) { free(memory); },
    };
}

void sleep_while(const std::atomic<uint32_t>& /*word*/, uint32_t /*value*/) {}
void wake_all(const std::atomic<uint32_t>& /*word*/) {}
void nap() {}

}  // namespace weft::runtime::platform

uint64_t weft_get_nanoseconds() { return static_cast<uint64_t>(emscripten_get_now() * 1e6); }
