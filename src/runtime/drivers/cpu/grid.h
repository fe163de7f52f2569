#pragma once

#include <atomic>

#include "bundle/cpu_launch.h"
#include "runtime/drivers/cpu/pool.h"

namespace weft::cpu {

/// The batches that one worker has yet to start: the first in the low word, and the end in the high one.
struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> range;
};

/// One dispatch, spread over workers. Each starts on its own run of groups, x fastest, and eats it from the front;
/// when that is gone it steals the back half of another's. So neighbouring groups mostly meet the same cache.
struct Grid {
    bundle::CpuFunction function;
    bundle::CpuLaunch launch;
    uint64_t groups;
    uint32_t workers;
    Share* shares;
    char* shared;  ///< Worker 0's memory.
    size_t shared_stride;
    uint64_t batch_groups;  ///< 1, unless 32 bits cannot count the groups.

    /// Groups `first` up to `end`, on this thread.
    void run_groups(uint64_t first, uint64_t end, uint32_t worker) const;

    /// Deals the groups out, before any `work`.
    void deal();
    /// Returns when no group is left to start, or the run is interrupted. `grid` is a `Grid`.
    static void work(void* grid, uint32_t worker);
};

}  // namespace weft::cpu
