// macOS, and Apple's other systems, which run only code that is linked in.
#include <TargetConditionals.h>
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/platform/system.h"

#if TARGET_OS_OSX
#include <libkern/OSCacheControl.h>
#endif

namespace weft::runtime::platform {

void prefer_huge_pages(void* /*memory*/, size_t /*bytes*/) {}

uint32_t count_usable_cores() { return static_cast<uint32_t>(max(sysconf(_SC_NPROCESSORS_ONLN), 1L)); }

#if TARGET_OS_OSX

/// On Apple silicon such pages are writable or executable for each thread, and `mprotect` cannot change them.
weft_status map_code(size_t bytes, void (*fill)(char*, const void*), const void* context, char*& pages,
                     weft_error* error) {
    auto* made = static_cast<char*>(
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON | MAP_JIT, -1, 0));
    if (made == MAP_FAILED) {
        if (errno == ENOMEM) return out_of_memory(error);
        return weft_error_set(error, WEFT_DEVICE_ERROR,
                              "macOS will not map code (errno %d): a hardened application needs the entitlement "
                              "com.apple.security.cs.allow-jit",
                              errno);
    }
#if defined(__aarch64__)
    pthread_jit_write_protect_np(0);
    fill(made, context);
    pthread_jit_write_protect_np(1);
#else
    fill(made, context);
    mprotect(made, bytes, PROT_READ | PROT_EXEC);
#endif
    sys_icache_invalidate(made, bytes);
    pages = made;
    return WEFT_OK;
}

#else

weft_status map_code(size_t /*bytes*/, void (* /*fill*/)(char*, const void*), const void* /*context*/, char*& /*pages*/,
                     weft_error* error) {
    return weft_error_set(error, WEFT_DEVICE_ERROR, "this system maps no code at run time");
}

#endif

}  // namespace weft::runtime::platform
