#pragma once

#include <atomic>

#include "runtime/drivers/webgpu/api.h"
#include "runtime/drivers/webgpu/transfers.h"

namespace weft::webgpu {

constexpr WGPUBufferUsage kCopyUsage = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

inline WGPUBuffer buffer_of(const weft_memory* memory) { return reinterpret_cast<WGPUBuffer>(memory->handle); }

/// A shader with one bind group.
struct Shader {
    Owned<WGPUShaderModule> module;
    Owned<WGPUBindGroupLayout> bindings;
    Owned<WGPUPipelineLayout> layout;
    Owned<WGPUComputePipeline> pipeline;
};

/// The answer to an asynchronous call. Its callback may run on any thread that polls a shared device.
struct Reply {
    weft_error* error = nullptr;
    weft_status status = WEFT_OK;
    void* object = nullptr;
    std::atomic<bool> arrived = false;

    /// Takes a failure's message, unless an earlier one is there.
    void deliver(weft_status outcome, WGPUStringView message);
};

class Device {
  public:
    explicit Device(const weft_host& host) : host(host) {}
    ~Device();

    weft_status count(uint32_t& adapters, weft_error* error);
    weft_status open(weft_device_info& info, weft_error* error);

    /// Every call that may fail stands between these two. Outside them wgpu-native may abort on an error.
    void begin() const;
    /// Returns `status` if it is a failure, and otherwise the first one that WebGPU reported.
    weft_status end(weft_status status, weft_error* error);

    Owned<WGPUBuffer> create_buffer(uint64_t bytes, WGPUBufferUsage usage) const;
    Owned<WGPUCommandEncoder> create_encoder() const;
    void create_shader(Shader& shader, const char* code, const WGPUBindGroupLayoutEntry* entries, size_t count) const;
    void create_pipeline(Shader& shader, const char* entry, const WGPUConstantEntry* constants, size_t count) const;
    Owned<WGPUBindGroup> bind(const Shader& shader, const WGPUBindGroupEntry* entries, size_t count) const;
    /// Submits nothing if any call since `begin` has failed: wgpu-native aborts on an invalid command buffer.
    weft_status submit(WGPUCommandEncoder encoder, weft_error* error);
    /// Waits for the data. The offset and size may be anything.
    weft_status read(WGPUBuffer buffer, uint64_t offset, uint64_t bytes, void* data, weft_error* error);

    uint64_t signal();
    weft_status wait(uint64_t ticket, uint64_t timeout_ns, weft_error* error);

    const weft_host& host;
    Api api = {};
    Owned<WGPUInstance> instance;
    Owned<WGPUDevice> device;
    Owned<WGPUQueue> queue;
    WGPULimits limits = {};
    Shader copier;                  ///< Made when a copy first needs it.
    Owned<WGPUBuffer> loop_status;  ///< Null but on lavapipe: see loop_probe.h.
    bool has_run = false;           ///< Since that was last read.

  private:
    static constexpr size_t kMostAdapters = 64;

    weft_status create_instance(weft_error* error);
    /// Returns how many it found. The caller releases them.
    size_t list_adapters(WGPUAdapter (&adapters)[kMostAdapters], weft_error* error);
    /// Counts the adapters, and gives the one that `host` names. The fastest kind comes first.
    uint32_t choose_adapter(Owned<WGPUAdapter>& chosen, weft_error* error);
    weft_status request_device(WGPUAdapter adapter, weft_error* error);
    weft_status create(weft_device_info& info, weft_error* error);
    weft_status adopt(const weft_webgpu_native& native, weft_error* error);
    weft_status check_adopted_adapter(weft_error* error);
    WGPUFeatureName subgroup_feature() const;
    /// Lets callbacks run. It may wait for the work in flight if `block`.
    void poll(bool block) const;
    weft_status await(Reply& reply) const;
    weft_status check_alive(weft_error* error) const;

    Owned<WGPUBuffer> readback_;
    uint64_t readback_bytes_ = 0;
    uint64_t signalled_ = 0;
    std::atomic<uint64_t> finished_ = 0;
    std::atomic<bool> lost_ = false;
    bool has_narrow_subgroups_ = true;  ///< False if they may have more lanes than a ballot has bits.
    weft_webgpu_native native_ = {};
    char name_[128] = "the caller's WebGPU device";
};

WGPUBindGroupLayoutEntry layout_entry(uint32_t binding, WGPUBufferBindingType type);

}  // namespace weft::webgpu
