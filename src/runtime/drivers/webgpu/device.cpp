// Errors, submission and waiting. adapter.cpp opens the device.
#include "runtime/drivers/webgpu/device.h"

#include <string.h>

#include "runtime/core/platform.h"

namespace weft::webgpu {
namespace {

constexpr uint64_t kMostReadbackBytes = uint64_t{32} << 20U;

void on_scope(WGPUPopErrorScopeStatus /*status*/, WGPUErrorType type, WGPUStringView message, void* reply,
              void* /*unused*/) {
    const weft_status failure = type == WGPUErrorType_OutOfMemory ? WEFT_OUT_OF_MEMORY : WEFT_DEVICE_ERROR;
    static_cast<Reply*>(reply)->deliver(type == WGPUErrorType_NoError ? weft_status{WEFT_OK} : failure, message);
}

void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void* reply, void* /*unused*/) {
    static_cast<Reply*>(reply)->deliver(status == WGPUMapAsyncStatus_Success ? WEFT_OK : WEFT_DEVICE_ERROR, message);
}

void on_finished(WGPUQueueWorkDoneStatus /*status*/, WGPUStringView /*message*/, void* count, void* /*unused*/) {
    ++*static_cast<std::atomic<uint64_t>*>(count);
}

}  // namespace

void Reply::deliver(weft_status outcome, WGPUStringView message) {
    if (outcome != WEFT_OK && status == WEFT_OK) {
        const char* text = message.data != nullptr ? message.data : "";
        const size_t length = strnlen(text, message.length);
        status = weft_error_set(error, outcome, "WebGPU: %.*s", static_cast<int>(length), text);
    }
    arrived = true;
}

Device::~Device() {
    // The callbacks that are still due write to this object.
    while (finished_ < signalled_) poll(true);
    copier = {};
    loop_status = {};
    readback_ = {};
    queue = {};
    device = {};
    instance = {};
}

void Device::poll(bool block) const {
    if (api.is_wgpu_native() && device != nullptr) {
        api.DevicePoll(device, block ? 1 : 0, nullptr);
        return;
    }
    api.InstanceProcessEvents(instance);
    if (block) runtime::platform::nap();
}

weft_status Device::await(Reply& reply) const {
    for (bool first = true; !reply.arrived; first = false) poll(!first);
    reply.arrived = false;
    return reply.status;
}

weft_status Device::check_alive(weft_error* error) const {
    if (!lost_) return WEFT_OK;
    return weft_error_set(error, WEFT_DEVICE_ERROR, "the WebGPU device was lost");
}

void Device::begin() const {
    api.DevicePushErrorScope(device, WGPUErrorFilter_Validation);
    api.DevicePushErrorScope(device, WGPUErrorFilter_OutOfMemory);
}

weft_status Device::end(weft_status status, weft_error* error) {
    Reply reply{error, status};
    for (int scope = 0; scope < 2; ++scope) {
        api.DevicePopErrorScope(device, {nullptr, WGPUCallbackMode_AllowProcessEvents, on_scope, &reply});
        await(reply);
    }
    return reply.status != WEFT_OK ? reply.status : check_alive(error);
}

Owned<WGPUBuffer> Device::create_buffer(uint64_t bytes, WGPUBufferUsage usage) const {
    const WGPUBufferDescriptor desc{.usage = usage, .size = bytes};
    return {api.DeviceCreateBuffer(device, &desc), api.BufferRelease};
}

Owned<WGPUCommandEncoder> Device::create_encoder() const {
    return {api.DeviceCreateCommandEncoder(device, nullptr), api.CommandEncoderRelease};
}

WGPUBindGroupLayoutEntry layout_entry(uint32_t binding, WGPUBufferBindingType type) {
    return {.binding = binding, .visibility = WGPUShaderStage_Compute, .buffer = {.type = type}};
}

void Device::create_shader(Shader& shader, const char* code, const WGPUBindGroupLayoutEntry* entries,
                           size_t count) const {
    WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL}, .code = text_of(code)};
    const WGPUShaderModuleDescriptor module{.nextInChain = &source.chain};
    // Keeps wgpu's bounds checks, but not the counter that it adds to every loop in case one never ends.
    shader.module = {api.DeviceCreateShaderModuleTrusted != nullptr
                         ? api.DeviceCreateShaderModuleTrusted(device, &module, WGPUShaderRuntimeChecks_BoundsChecks)
                         : api.DeviceCreateShaderModule(device, &module),
                     api.ShaderModuleRelease};
    const WGPUBindGroupLayoutDescriptor bindings{.entryCount = count, .entries = entries};
    WGPUBindGroupLayout group = api.DeviceCreateBindGroupLayout(device, &bindings);
    shader.bindings = {group, api.BindGroupLayoutRelease};
    const WGPUPipelineLayoutDescriptor layout{.bindGroupLayoutCount = 1, .bindGroupLayouts = &group};
    shader.layout = {api.DeviceCreatePipelineLayout(device, &layout), api.PipelineLayoutRelease};
}

void Device::create_pipeline(Shader& shader, const char* entry, const WGPUConstantEntry* constants,
                             size_t count) const {
    const WGPUComputePipelineDescriptor desc{.layout = shader.layout,
                                             .compute = {nullptr, shader.module, text_of(entry), count, constants}};
    shader.pipeline = {api.DeviceCreateComputePipeline(device, &desc), api.ComputePipelineRelease};
}

Owned<WGPUBindGroup> Device::bind(const Shader& shader, const WGPUBindGroupEntry* entries, size_t count) const {
    const WGPUBindGroupDescriptor desc{.layout = shader.bindings, .entryCount = count, .entries = entries};
    return {api.DeviceCreateBindGroup(device, &desc), api.BindGroupRelease};
}

weft_status Device::submit(WGPUCommandEncoder encoder, weft_error* error) {
    WGPUCommandBuffer commands = api.CommandEncoderFinish(encoder, nullptr);
    const weft_status status = end(WEFT_OK, error);
    begin();
    if (status == WEFT_OK) api.QueueSubmit(queue, 1, &commands);
    api.CommandBufferRelease(commands);
    return status;
}

weft_status Device::read(WGPUBuffer buffer, uint64_t offset, uint64_t bytes, void* data, weft_error* error) {
    for (uint64_t done = 0; done < bytes;) {
        const uint64_t skip = (offset + done) % kWordBytes;
        const uint64_t taken = runtime::min(bytes - done, kMostReadbackBytes - skip);
        const uint64_t span = round_up(skip + taken, kWordBytes);
        if (span > readback_bytes_) {
            readback_ = create_buffer(span, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
            readback_bytes_ = span;
        }
        const Owned<WGPUCommandEncoder> encoder = create_encoder();
        api.CommandEncoderCopyBufferToBuffer(encoder, buffer, offset + done - skip, readback_, 0, span);
        Reply reply{error, submit(encoder, error)};
        if (reply.status == WEFT_OK) {
            api.BufferMapAsync(readback_, WGPUMapMode_Read, 0, span,
                               {nullptr, WGPUCallbackMode_AllowProcessEvents, on_mapped, &reply});
            await(reply);
        }
        if (reply.status != WEFT_OK) {
            readback_bytes_ = 0;
            return reply.status;
        }
        const auto* mapped = static_cast<const char*>(api.BufferGetConstMappedRange(readback_, 0, span));
        memcpy(static_cast<char*>(data) + done, mapped + skip, taken);
        api.BufferUnmap(readback_);
        done += taken;
    }
    return WEFT_OK;
}

uint64_t Device::signal() {
    api.QueueOnSubmittedWorkDone(queue, {nullptr, WGPUCallbackMode_AllowProcessEvents, on_finished, &finished_});
    return ++signalled_;
}

weft_status Device::wait(uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    const uint64_t start = weft_get_nanoseconds();
    const auto is_done = [&] { return finished_ >= ticket; };
    if (!is_done()) poll(false);
    while (!is_done()) {
        if (weft_get_nanoseconds() - start >= timeout_ns) return WEFT_TIMEOUT;
        if (timeout_ns != WEFT_FOREVER) runtime::platform::nap();
        poll(timeout_ns == WEFT_FOREVER);
    }
    return check_alive(error);
}

}  // namespace weft::webgpu
