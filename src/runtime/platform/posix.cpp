// What Linux, Android and Apple's systems share.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/platform/system.h"

namespace weft::runtime::platform {
namespace {

void* run_thread(void* argument) {
#if defined(__APPLE__)
    pthread_setname_np("weft");
#else
    pthread_setname_np(pthread_self(), "weft");
#endif
    const auto* thread = static_cast<Thread*>(argument);
    thread->main(thread->argument);
    return nullptr;
}

}  // namespace

weft_allocator default_allocator() {
    return {
        .allocate = [](void*, size_t bytes, size_t alignment) -> void* {
            void* memory = nullptr;
            return posix_memalign(&memory, max(alignment, sizeof memory), bytes) == 0 ? memory : nullptr;
        },
        .free = [](void*, void* memory, size_t) { free(memory); },
    };
}

Setting::Setting(const char* name) : value_(getenv(name)) {}

void* try_library(const char* name, weft_error* error) {
    void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (library == nullptr) append(error, "; %s", dlerror());
    return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

uint64_t physical_memory_bytes() {
    return static_cast<uint64_t>(max(sysconf(_SC_PHYS_PAGES), 0L)) * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

void unmap_code(char* pages, size_t bytes) { munmap(pages, bytes); }

bool start_thread(Thread& thread) {
    // Faults cannot be held back, and the application's handlers should see them.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (const int fault : kFaults) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t handle = {};
    const bool has_started = pthread_create(&handle, nullptr, run_thread, &thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    thread.handle = __builtin_bit_cast(uintptr_t, handle);
    return has_started;
}

void join_thread(Thread& thread) { pthread_join(__builtin_bit_cast(pthread_t, thread.handle), nullptr); }

void yield_core() { sched_yield(); }

uint32_t process_id() { return static_cast<uint32_t>(getpid()); }

void nap() {
    const timespec moment = {.tv_nsec = 20'000};
    nanosleep(&moment, nullptr);
}

}  // namespace weft::runtime::platform

uint64_t weft_get_nanoseconds() {
#if defined(__APPLE__)
    constexpr clockid_t kClock = CLOCK_UPTIME_RAW;  // Its monotonic clock counts whole microseconds.
#else
    constexpr clockid_t kClock = CLOCK_MONOTONIC;
#endif
    timespec now = {};
    clock_gettime(kClock, &now);
    return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000U + static_cast<uint64_t>(now.tv_nsec);
}
