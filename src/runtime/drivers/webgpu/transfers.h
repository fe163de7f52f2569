// What `copy` asks of WebGPU. The native driver supplies it through webgpu.h, and Emscripten's through JavaScript.
#pragma once

#include "runtime/core/memory.h"

namespace weft::webgpu {

class Device;

constexpr uint64_t kWordBytes = 4;
constexpr uint64_t kMostGroups = 65535;  ///< On one axis of a dispatch, on every device.

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) { return runtime::round_up(value, multiple); }

/// `buffer` is as `weft_memory::handle` has it.
struct Range {
    uint64_t buffer, offset, bytes;
};

/// A failure shows in a later call.
uint64_t create_staging(Device& device, uint64_t bytes);
/// Work that is queued may still use it.
void release_staging(Device& device, uint64_t buffer);

weft_status write_words(Device& device, const Range& to, const void* data, weft_error* error);
/// Between two different buffers.
weft_status copy_words(Device& device, const Range& to, const Range& from, weft_error* error);
/// Waits for the data. The offset and size may be anything.
weft_status read_bytes(Device& device, const Range& from, void* data, weft_error* error);

/// One dispatch of the function `main`. It writes binding 0, reads binding 1, and has `uniform` at binding 2.
struct CopierRun {
    Range bindings[2];
    const char* code;  ///< The same in every run.
    const void* uniform;
    uint32_t uniform_bytes;
    uint32_t groups;
};

weft_status run_copier(Device& device, const CopierRun& run, weft_error* error);

}  // namespace weft::webgpu
