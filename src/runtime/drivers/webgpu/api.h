// The WebGPU library, found at run time: wgpu-native or Dawn.
#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include "runtime/core/error.h"

// wgpu-native exports `DeviceGetAdapterInfo` and then aborts in it. It does so in none of the others here.
// clang-format off
#define WEFT_WEBGPU_CALLS(X) \
    X(AdapterGetInfo) X(AdapterGetLimits) X(AdapterHasFeature) X(AdapterInfoFreeMembers) X(AdapterRelease) \
    X(AdapterRequestDevice) X(BindGroupLayoutRelease) X(BindGroupRelease) X(BufferAddRef) X(BufferGetConstMappedRange) \
    X(BufferGetSize) X(BufferGetUsage) X(BufferMapAsync) X(BufferRelease) X(BufferUnmap) X(CommandBufferRelease) \
    X(CommandEncoderBeginComputePass) X(CommandEncoderCopyBufferToBuffer) X(CommandEncoderFinish) \
    X(CommandEncoderRelease) X(CommandEncoderResolveQuerySet) X(ComputePassEncoderDispatchWorkgroups) \
    X(ComputePassEncoderEnd) X(ComputePassEncoderRelease) X(ComputePassEncoderSetBindGroup) \
    X(ComputePassEncoderSetPipeline) X(ComputePipelineAddRef) X(ComputePipelineRelease) X(CreateInstance) \
    X(DeviceAddRef) X(DeviceCreateBindGroup) X(DeviceCreateBindGroupLayout) X(DeviceCreateBuffer) \
    X(DeviceCreateCommandEncoder) X(DeviceCreateComputePipeline) X(DeviceCreatePipelineLayout) X(DeviceCreateQuerySet) \
    X(DeviceCreateShaderModule) X(DeviceGetAdapterInfo) X(DeviceGetLimits) X(DeviceGetQueue) X(DeviceHasFeature) \
    X(DevicePopErrorScope) X(DevicePushErrorScope) X(DeviceRelease) X(InstanceAddRef) X(InstanceProcessEvents) \
    X(InstanceRelease) X(InstanceRequestAdapter) X(PipelineLayoutRelease) X(QuerySetRelease) \
    X(QueueOnSubmittedWorkDone) X(QueueRelease) X(QueueSubmit) X(QueueWriteBuffer) X(ShaderModuleRelease)
// clang-format on

// wgpu-native's own. They are null with Dawn.
#define WEFT_WGPU_NATIVE_CALLS(X) \
    X(DevicePoll) X(DeviceCreateShaderModuleTrusted) X(InstanceEnumerateAdapters) X(QueueGetTimestampPeriod)

namespace weft::webgpu {

struct Api {
#define WEFT_WEBGPU_MEMBER(name) decltype(&wgpu##name) name;  // NOLINT(bugprone-macro-parentheses)
    WEFT_WEBGPU_CALLS(WEFT_WEBGPU_MEMBER)
    WEFT_WGPU_NATIVE_CALLS(WEFT_WEBGPU_MEMBER)
#undef WEFT_WEBGPU_MEMBER
    void* library;

    bool is_wgpu_native() const { return DevicePoll != nullptr; }
};

/// Fills in `api` from `library`, or if that is null from the one that it finds. A library is never unloaded: its
/// threads and their destructors outlive any device.
weft_status load_api(Api& api, void* library, weft_error* error);

/// One reference to a WebGPU object.
template <typename Handle>
class Owned {
  public:
    Owned() = default;
    Owned(Handle handle, void (*release)(Handle)) : handle_(handle), release_(release) {}
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
    Owned& operator=(Owned&& other) noexcept {
        if (handle_ != nullptr) release_(handle_);
        handle_ = other.handle_;
        release_ = other.release_;
        other.handle_ = nullptr;
        return *this;
    }
    ~Owned() {
        if (handle_ != nullptr) release_(handle_);
    }

    operator Handle() const { return handle_; }  // NOLINT(google-explicit-constructor)

  private:
    Handle handle_ = nullptr;
    void (*release_)(Handle) = nullptr;
};

inline WGPUStringView text_of(const char* text) { return {text, WGPU_STRLEN}; }

}  // namespace weft::webgpu
