// What the runtime's tests share.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <initializer_list>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "weft/weft.hpp"
#include "weft/weft_driver.h"

namespace weft::test {

/// Whether `action` fails with `status`, and a message that has all of `words`.
template <typename Action>
testing::AssertionResult refuses(Action action, weft_status status, std::initializer_list<const char*> words) {
    try {
        action();
    } catch (const Exception& exception) {
        const std::string message = exception.what();
        bool matches = exception.status() == status;
        for (const char* word : words) matches = matches && message.find(word) != std::string::npos;
        return testing::AssertionResult(matches) << weft_status_name(exception.status()) << ": " << message;
    }
    return testing::AssertionFailure() << "it succeeded";
}

#define EXPECT_REFUSED(statement, status, ...) \
    EXPECT_TRUE(weft::test::refuses([&] { statement; }, status, {__VA_ARGS__}))

template <typename T>
std::vector<T> ramp(size_t count, T first = 0) {
    std::vector<T> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

template <typename T>
View upload(const Device& device, const Extents& extents, const std::vector<T>& values) {
    View view(device, type_of<T>(), extents);
    view.write(values);
    return view;
}

/// Calls `body(index)` on eight threads at once.
template <typename Body>
void on_eight_threads(Body body) {
    std::vector<std::thread> threads;
    for (int index = 0; index < 8; ++index) threads.emplace_back([&body, index] { EXPECT_NO_THROW(body(index)); });
    for (std::thread& thread : threads) thread.join();
}

#ifdef _WIN32
inline void* allocate_aligned(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }
inline void free_aligned(void* memory) { _aligned_free(memory); }
#else
inline void* allocate_aligned(size_t bytes, size_t alignment) {
    void* memory = nullptr;
    return posix_memalign(&memory, std::max(alignment, sizeof memory), bytes) == 0 ? memory : nullptr;
}
inline void free_aligned(void* memory) { std::free(memory); }
#endif

/// An allocator that keeps count, and fails its `fail_at`th call.
struct Ledger {
    std::atomic<int64_t> calls = 0;
    std::atomic<int64_t> live_bytes = 0;
    int64_t fail_at = -1;

    weft_allocator allocator() {
        weft_allocator counting = {};
        counting.context = this;
        counting.allocate = [](void* context, size_t bytes, size_t alignment) -> void* {
            auto& ledger = *static_cast<Ledger*>(context);
            void* memory = ledger.calls++ == ledger.fail_at ? nullptr : allocate_aligned(bytes, alignment);
            if (memory != nullptr) ledger.live_bytes += static_cast<int64_t>(bytes);
            return memory;
        };
        counting.free = [](void* context, void* memory, size_t bytes) {
            static_cast<Ledger*>(context)->live_bytes -= static_cast<int64_t>(bytes);
            free_aligned(memory);
        };
        return counting;
    }

    Instance instance(const weft_driver* extra = nullptr) {
        auto desc = sized<weft_instance_desc>();
        desc.driver_count = extra != nullptr ? 1 : 0;
        desc.drivers = &extra;
        desc.allocator = allocator();
        return Instance::create(desc);
    }
};

}  // namespace weft::test
