#include "runtime/drivers/cpu/pool.h"

#include "runtime/platform/processor.h"

namespace weft::cpu {
namespace {

namespace platform = runtime::platform;

constexpr uint32_t kOpen = 1;
constexpr uint32_t kCallerSleeps = 2;
constexpr uint32_t kOneInside = 4;

/// Longer than the usual gap between two dispatches, and a few times what waking a thread costs.
constexpr uint64_t kSpinNs = 200'000;
/// After this, an idle helper gives way to any thread that wants the core.
constexpr uint64_t kPoliteAfterNs = 20'000;

/// Returns false if it is time to sleep instead.
template <typename Condition>
bool spin_until(Condition done, bool may_yield) {
    constexpr int kTriesPerClockRead = 64;
    for (uint64_t start = 0;;) {
        for (int i = 0; i < kTriesPerClockRead; ++i) {
            if (done()) return true;
            platform::relax();
        }
        const uint64_t now = weft_get_nanoseconds();
        if (start == 0) start = now;
        if (now - start > kSpinNs) return false;
        if (may_yield && now - start > kPoliteAfterNs) platform::yield_core();
    }
}

/// A sleeping helper's bit, so that a small job wakes only those that it can use.
uint32_t bit_of(uint32_t index) { return 1U << runtime::min(index, 31U); }

void wake_up_to(const std::atomic<uint32_t>& word, uint32_t last_index) {
    platform::wake_by_mask(word, bit_of(last_index) * 2 - 1);
}

}  // namespace

Pool::~Pool() {
    if (process_ != platform::process_id()) return;
    stopping_ = true;
    ++generation_;
    wake_up_to(generation_, UINT32_MAX);
    for (size_t i = 0; i < started_; ++i) platform::join_thread(helpers_[i].thread);
}

bool Pool::reserve(const weft_allocator& allocator, uint32_t threads) {
    return helpers_.resize(allocator, threads - 1);
}

void Pool::start_helpers() {
    started_ = 0;
    sleepers_ = 0;
    gate_ = 0;
    const auto serve_pool = [](void* argument) {
        const auto* helper = static_cast<Helper*>(argument);
        helper->pool->serve(helper->index);
    };
    for (Helper& helper : helpers_) {
        helper = {.pool = this, .index = static_cast<uint32_t>(started_ + 1), .thread = {serve_pool, &helper}};
        if (!platform::start_thread(helper.thread)) break;  // Fewer will do.
        ++started_;
    }
}

bool Pool::acquire() {
    // A user that is another process was a thread of the parent, and did not come through the fork.
    const uint32_t self = platform::process_id();
    if (user_.exchange(self, std::memory_order_acquire) == self) return false;
    if (process_.load(std::memory_order_relaxed) != self) {
        start_helpers();
        process_ = self;
    }
    return true;
}

void Pool::run(Work work, void* job, uint32_t count) {
    if (!acquire()) {
        work(job, 0);
        return;
    }
    work_ = work;
    job_ = job;
    count_ = count;
    gate_.fetch_or(kOpen, std::memory_order_release);
    ++generation_;
    if (sleepers_ != 0) wake_up_to(generation_, count - 1);
    work(job, 0);
    await_helpers();
    user_.store(0, std::memory_order_release);
}

void Pool::await_helpers() {
    if (gate_.fetch_and(~kOpen, std::memory_order_acquire) < kOneInside) return;
    // Yielding to another process would cost the caller a whole time slice. A sleeper is woken when the work ends.
    if (spin_until([&] { return gate_.load(std::memory_order_acquire) < kOneInside; }, false)) return;
    for (uint32_t seen = gate_.fetch_or(kCallerSleeps) | kCallerSleeps; seen >= kOneInside; seen = gate_) {
        platform::sleep_while(gate_, seen);
    }
    gate_.fetch_and(~kCallerSleeps);
}

void Pool::await_job(uint32_t seen, uint32_t index) {
    if (spin_until([&] { return generation_.load(std::memory_order_relaxed) != seen; }, true)) return;
    ++sleepers_;
    while (generation_ == seen) platform::sleep_with_bit(generation_, seen, bit_of(index));
    --sleepers_;
}

void Pool::help(uint32_t index) {
    // The caller waits for whoever is inside, so a helper that is too late stays out.
    if ((gate_.load(std::memory_order_relaxed) & kOpen) == 0) return;
    if ((gate_.fetch_add(kOneInside, std::memory_order_acquire) & kOpen) != 0 && index < count_) work_(job_, index);
    if (gate_.fetch_sub(kOneInside, std::memory_order_release) == kOneInside + kCallerSleeps) {
        platform::wake_all(gate_);
    }
}

void Pool::serve(uint32_t index) {
    while (true) {
        const uint32_t seen = generation_;
        if (stopping_) return;
        help(index);
        await_job(seen, index);
    }
}

}  // namespace weft::cpu
