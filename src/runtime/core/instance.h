#pragma once

#include "runtime/core/memory.h"
#include "runtime/core/platform.h"

namespace weft::runtime {

/// The base of every handle.
struct Counted {
    std::atomic<uint32_t> references = 1;
};

template <typename Handle>
Handle* retain(Handle* handle) {
    if (handle != nullptr) handle->references.fetch_add(1, std::memory_order_relaxed);
    return handle;
}

/// Whether that was the last reference.
[[gnu::noinline]] inline bool drop(Counted* handle) {
    return handle != nullptr && handle->references.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

}  // namespace weft::runtime

struct weft_instance : weft::runtime::Counted {
    weft_allocator allocator = {};
    weft::runtime::Array<weft_driver> drivers;

    /// `name` has `length` characters. Null, with a message that lists the drivers, if there is none.
    const weft_driver* find_driver(const char* name, size_t length, weft_error* error) const;
};
