#pragma once

#include <atomic>

#include "runtime/core/memory.h"
#include "runtime/platform/system.h"

namespace weft::cpu {

constexpr size_t kCacheLine = 64;

/// Threads that help a caller with its job. They start at the first job, spin briefly between jobs, and then sleep.
class Pool {
  public:
    using Work = void (*)(void* job, uint32_t index);

    Pool() = default;
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool();

    /// `threads` counts the caller. False when there is no memory.
    [[nodiscard]] bool reserve(const weft_allocator& allocator, uint32_t threads);

    /// Calls `work(job, 0)`, while the helpers that arrive in time call it with their own indices below `count`, and
    /// waits for those. None may arrive (when the pool is busy, say), so each call must be ready to do the whole job.
    void run(Work work, void* job, uint32_t count);

  private:
    struct Helper {
        Pool* pool;
        uint32_t index;
        runtime::platform::Thread thread;
    };

    bool acquire();
    void start_helpers();
    void serve(uint32_t index);
    void help(uint32_t index);
    void await_job(uint32_t seen, uint32_t index);
    void await_helpers();

    runtime::Array<Helper> helpers_;
    size_t started_ = 0;
    std::atomic<uint32_t> process_ = 0;  ///< Where the helpers live: a forked child has none.
    std::atomic<uint32_t> user_ = 0;     ///< The process, while one of its threads has the pool.

    alignas(kCacheLine) std::atomic<uint32_t> generation_ = 0;
    std::atomic<uint32_t> sleepers_ = 0;
    std::atomic<bool> stopping_ = false;
    Work work_ = nullptr;
    void* job_ = nullptr;
    uint32_t count_ = 0;

    alignas(kCacheLine) std::atomic<uint32_t> gate_ = 0;  ///< Two flags, and the helpers that are inside.
};

}  // namespace weft::cpu
