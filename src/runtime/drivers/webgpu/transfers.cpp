#include "runtime/drivers/webgpu/transfers.h"

#include "runtime/drivers/webgpu/device.h"

namespace weft::webgpu {
namespace {

WGPUBuffer buffer_in(const Range& range) { return reinterpret_cast<WGPUBuffer>(range.buffer); }

}  // namespace

uint64_t create_staging(Device& device, uint64_t bytes) {
    const Owned<WGPUBuffer> buffer = device.create_buffer(bytes, WGPUBufferUsage_Storage | kCopyUsage);
    device.api.BufferAddRef(buffer);
    return reinterpret_cast<uint64_t>(static_cast<WGPUBuffer>(buffer));
}

void release_staging(Device& device, uint64_t buffer) { device.api.BufferRelease(buffer_in({buffer})); }

weft_status write_words(Device& device, const Range& to, const void* data, weft_error* error) {
    device.api.QueueWriteBuffer(device.queue, buffer_in(to), to.offset, data, to.bytes);
    // Until a submission the library holds on to its own copy.
    return device.submit(device.create_encoder(), error);
}

weft_status copy_words(Device& device, const Range& to, const Range& from, weft_error* error) {
    const Owned<WGPUCommandEncoder> encoder = device.create_encoder();
    device.api.CommandEncoderCopyBufferToBuffer(encoder, buffer_in(from), from.offset, buffer_in(to), to.offset,
                                                to.bytes);
    return device.submit(encoder, error);
}

weft_status read_bytes(Device& device, const Range& from, void* data, weft_error* error) {
    return device.read(buffer_in(from), from.offset, from.bytes, data, error);
}

weft_status run_copier(Device& device, const CopierRun& run, weft_error* error) {
    const Api& api = device.api;
    if (device.copier.pipeline == nullptr) {
        const WGPUBindGroupLayoutEntry layout[] = {layout_entry(0, WGPUBufferBindingType_Storage),
                                                   layout_entry(1, WGPUBufferBindingType_ReadOnlyStorage),
                                                   layout_entry(2, WGPUBufferBindingType_Uniform)};
        device.create_shader(device.copier, run.code, layout, 3);
        device.create_pipeline(device.copier, "main", nullptr, 0);
    }
    const Owned<WGPUBuffer> uniform = device.create_buffer(run.uniform_bytes, WGPUBufferUsage_Uniform | kCopyUsage);
    api.QueueWriteBuffer(device.queue, uniform, 0, run.uniform, run.uniform_bytes);
    const auto& [to, from] = run.bindings;
    const WGPUBindGroupEntry entries[] = {{nullptr, 0, buffer_in(to), to.offset, to.bytes},
                                          {nullptr, 1, buffer_in(from), from.offset, from.bytes},
                                          {nullptr, 2, uniform, 0, run.uniform_bytes}};

    const Owned<WGPUBindGroup> group = device.bind(device.copier, entries, 3);
    const Owned<WGPUCommandEncoder> encoder = device.create_encoder();
    WGPUComputePassEncoder pass = api.CommandEncoderBeginComputePass(encoder, nullptr);
    api.ComputePassEncoderSetPipeline(pass, device.copier.pipeline);
    api.ComputePassEncoderSetBindGroup(pass, 0, group, 0, nullptr);
    api.ComputePassEncoderDispatchWorkgroups(pass, run.groups, 1, 1);
    api.ComputePassEncoderEnd(pass);
    api.ComputePassEncoderRelease(pass);
    const weft_status status = device.submit(encoder, error);
    if (status != WEFT_OK) device.copier = {};
    return status;
}

}  // namespace weft::webgpu
