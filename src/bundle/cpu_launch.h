// How the CPU driver calls into an image. Images import nothing, and are mapped read-only and executable at any
// address aligned to 64.
#pragma once

#include <stdint.h>

namespace weft::bundle {

struct CpuLaunch {
    void* const* buffers;    ///< Each array's first element.
    const int64_t* scalars;  ///< Each value in the low bytes of its slot.
    /// Prints a line. `format` has a "{}" for each value, whose `ElementType` is in `types`.
    void (*print)(void* context, const char* format, uint32_t count, const uint8_t* types, const uint64_t* values);
    void* print_context;
    int32_t grid[3];
    /// Once it is not 0, a group may return unfinished. Only code that needs `kCpuInterrupt` reads it.
    const volatile uint32_t* interrupt;
};

/// The feature of a driver that fills in `CpuLaunch::interrupt`.
constexpr uint64_t kCpuInterrupt = 1ULL << 47;

/// Runs one group. `shared` is this thread's own, aligned to 64, with 64 readable bytes before and after it.
using CpuFunction = void (*)(const CpuLaunch* launch, int32_t x, int32_t y, int32_t z, void* shared);

}  // namespace weft::bundle
