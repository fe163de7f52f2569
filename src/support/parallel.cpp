#include "support/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace weft {

void for_each_in_parallel(size_t count, const std::function<void(size_t done, size_t count)>& progress,
                          FunctionRef<void(size_t)> work) {
    std::vector<std::exception_ptr> failures(count);
    std::atomic<size_t> next = 0;
    std::mutex reporting;
    size_t done = 0;
    auto take_turns = [&] {
        for (size_t number = next++; number < count; number = next++) {
            try {
                work(number);
            } catch (...) {
                failures[number] = std::current_exception();
                next = count;
            }
            const std::scoped_lock locked(reporting);
            if (progress) progress(++done, count);
        }
    };
    cpu_set_t allowed;
    const size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    // The language's limits on nesting assume a main thread's stack, which a new thread may not get unasked.
    constexpr size_t kStackBytes = 16U << 20U;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const auto start = [](void* turns) -> void* { return (*static_cast<decltype(take_turns)*>(turns))(), nullptr; };
    std::vector<pthread_t> helpers;
    helpers.reserve(cores);
    pthread_t helper{};
    while (helpers.size() + 1 < std::min(cores, count) && pthread_create(&helper, &attributes, start, &take_turns) == 0)
        helpers.push_back(helper);
    pthread_attr_destroy(&attributes);
    take_turns();
    for (const pthread_t thread : helpers) pthread_join(thread, nullptr);
    for (const std::exception_ptr& failure : failures) {
        if (failure) std::rethrow_exception(failure);
    }
}

}  // namespace weft
