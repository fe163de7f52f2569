// Calls into and out of a bundle's CPU code. On x86-64 that keeps the System V convention on every system.
#pragma once

#include "bundle/cpu_launch.h"

namespace weft::runtime::platform {

using Print = decltype(bundle::CpuLaunch::print);

/// A function in this system's convention, and its context.
struct PrintCallback {
    Print function;
    void* context;
};

#if defined(_WIN32) && (defined(__x86_64__) || defined(_M_X64))

void call_image(const bundle::CpuLaunch* launch, int32_t x, int32_t y, int32_t z, void* shared,
                bundle::CpuFunction function);
/// `callback` must outlive the launch.
void set_print(bundle::CpuLaunch& launch, const PrintCallback& callback);

#else

inline void call_image(const bundle::CpuLaunch* launch, int32_t x, int32_t y, int32_t z, void* shared,
                       bundle::CpuFunction function) {
    function(launch, x, y, z, shared);
}

inline void set_print(bundle::CpuLaunch& launch, const PrintCallback& callback) {
    launch.print = callback.function;
    launch.print_context = callback.context;
}

#endif

}  // namespace weft::runtime::platform
