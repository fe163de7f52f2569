#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value) {
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void wake_all(const std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

void nap() {
    const timespec moment = {.tv_nsec = 20'000};
    nanosleep(&moment, nullptr);
}

}  // namespace weft::runtime::platform

uint64_t weft_get_nanoseconds() {
    timespec now = {};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000U + static_cast<uint64_t>(now.tv_nsec);
}
