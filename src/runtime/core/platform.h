// All that the freestanding core asks of its surroundings, besides `weft_get_nanoseconds` and five functions of
// <string.h>: memcpy, memset, strcmp, strlen and strncmp. A file in ../platform/ supplies it.
#pragma once

#include <atomic>

#include "runtime/core/intrinsics.h"
#include "weft/weft_driver.h"

namespace weft::runtime {

#ifdef WEFT_BARE_METAL
constexpr bool kIsBareMetal = true;
#else
constexpr bool kIsBareMetal = false;
#endif

/// Whether a device may have memory of its own, a queue, and limits on its groups and bindings. A microcontroller's
/// devices have none of these, and its build leaves out the code for them.
constexpr bool kServesGpus = !kIsBareMetal;

namespace platform {

/// Zero where there is no heap.
weft_allocator default_allocator();

/// Blocks while `word` holds `value`. It may return early.
void sleep_while(const std::atomic<uint32_t>& word, uint32_t value);
void wake_all(const std::atomic<uint32_t>& word);

/// Lets other threads run for a moment.
void nap();

}  // namespace platform

/// Fills `drivers` with the built-in ones, or only counts them if it is null. The build writes this function.
uint32_t list_builtin_drivers(weft_driver* drivers);

/// Reads a `weft_work::interrupt`, which another thread may be setting.
inline bool is_set(const volatile uint32_t* interrupt) {
    return atomic_at(interrupt).load(std::memory_order_relaxed) != 0;
}

class Lock {
  public:
    [[gnu::noinline]] void lock() {
        uint32_t expected = kFree;
        if (state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) return;
        while (state_.exchange(kContended, std::memory_order_acquire) != kFree)
            platform::sleep_while(state_, kContended);
    }

    [[gnu::noinline]] void unlock() {
        if (state_.exchange(kFree, std::memory_order_release) == kContended) platform::wake_all(state_);
    }

  private:
    static constexpr uint32_t kFree = 0, kHeld = 1, kContended = 2;
    std::atomic<uint32_t> state_ = kFree;
};

class Locked {
  public:
    explicit Locked(Lock& lock) : lock_(lock) { lock_.lock(); }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked() { lock_.unlock(); }

  private:
    Lock& lock_;
};

}  // namespace weft::runtime
