#pragma once

#include "runtime/drivers/webgpu/code.h"

namespace weft::webgpu {

/// Stands in for a view that is empty, pooled, or too near the end of a wrapped buffer for its last vector. It is
/// copied in, and back if it is written.
struct StandIn {
    WGPUBuffer original = nullptr;  ///< Null: there is nothing to copy.
    uint64_t offset = 0;
    uint64_t bytes = 0;
    Owned<WGPUBuffer> own;  ///< Null: it lies in the step's pool.
    uint64_t pool_offset = 0;
    bool written = false;
};

struct Step {
    Owned<WGPUComputePipeline> pipeline;
    Owned<WGPUBindGroup> bindings;
    uint32_t grid[3] = {};
    Objects<StandIn> stand_ins;  ///< One for each buffer.
    Owned<WGPUBuffer> pool;
};

/// An entry with its arguments bound.
struct Run {
    Objects<Step> steps;
    Owned<WGPUBuffer> uniforms;
};

weft_status prepare(Device& device, const weft_work& work, Run& run, weft_error* error);
weft_status execute(Device& device, const Run& run, const weft_timing* timing, weft_error* error);

}  // namespace weft::webgpu
