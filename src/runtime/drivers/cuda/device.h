#pragma once

#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/core/platform.h"
#include "runtime/drivers/cuda/api.h"

namespace weft::cuda {

struct Device {
    /// Ticket t is event t % kEvents. A ticket whose event has been used again waits for a later point than it need.
    static constexpr uint32_t kEvents = 32;

    Stream stream() const {
        return native.current_stream != nullptr ? native.current_stream(native.stream_context) : native.stream;
    }

    Api api;
    weft_allocator allocator = {};
    weft_cuda_native native = {};
    int ordinal = 0;
    bool owns_context = false;
    bool owns_stream = false;
    uint32_t max_grid[3] = {};
    uint32_t max_shared_bytes = 0;
    char name[128] = {};

    runtime::Lock lock;  ///< For all below.
    Event events[kEvents] = {};
    uint64_t last_ticket = 0;
    Module copy_module = nullptr;
    Function copy_function = nullptr;
};

/// Makes a device's context current for a scope, and then leaves the thread as it found it. If that fails, so does
/// the next call, which reports it.
class Current {
  public:
    explicit Current(void* state) : device(*static_cast<Device*>(state)), api(device.api) {
        Context before = nullptr;
        api.current_context(&before);
        pushed_ = before != device.native.context && api.push_context(device.native.context) == kSuccess;
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

    ~Current() {
        Context popped = nullptr;
        if (pushed_) api.pop_context(&popped);
    }

    Device& device;
    const Api& api;

  private:
    bool pushed_ = false;
};

/// Has the driver compile PTX. A failure quotes its log.
weft_status load_module(const Api& api, const void* text, Module& module, weft_error* error);

// The table's entries in copy.cpp and launch.cpp.
weft_status copy(void* state, const weft_copy* copy, weft_error* error);
weft_status load(void* state, const weft_code* code, void** loaded, weft_error* error);
void unload(void* state, void* loaded);
weft_status execute(void* state, const weft_work* work, void* prepared, const weft_timing* timing, weft_error* error);

}  // namespace weft::cuda
