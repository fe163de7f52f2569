#include "runtime/drivers/webgpu/code.h"

#include <stdio.h>
#include <string.h>

#include "runtime/drivers/webgpu/loop_probe.h"

namespace weft::webgpu {
namespace {

/// Null unless the record fits the function.
const bundle::WgslFunction* record_of(const weft_code& source, const weft_function_info& info) {
    const auto* record = static_cast<const bundle::WgslFunction*>(info.driver_data);
    const uint64_t bytes = sizeof *record + uint64_t{info.buffer_count} * sizeof(bundle::WgslBuffer);
    if (info.driver_data_bytes < bytes || info.driver_data_bytes - bytes < record->table_bytes) return nullptr;
    if (record->pooled_module >= source.module_count || record->direct_buffers > info.buffer_count) return nullptr;
    const auto* buffers = reinterpret_cast<const bundle::WgslBuffer*>(record + 1);
    for (uint32_t i = 0; i < info.buffer_count; ++i) {
        if (buffers[i].element_bytes == 0 || buffers[i].granule == 0) return nullptr;
    }
    return record;
}

const char* text_for(const Api& api, const weft_module_info& module) {
    const auto* text = static_cast<const char*>(module.bytes);
    constexpr size_t kLength = sizeof bundle::kEnableSubgroups - 1;
    // wgpu-native has subgroups without this line, and refuses it.
    return api.is_wgpu_native() && strncmp(text, bundle::kEnableSubgroups, kLength) == 0 ? text + kLength : text;
}

weft_status load_function(Device& device, const weft_code& source, Function& function, weft_error* error) {
    const weft_function_info& info = *function.info;
    const bundle::WgslFunction* record = record_of(source, info);
    if (record == nullptr)
        return weft_error_set(error, WEFT_INVALID_BUNDLE, "'%s' has no WGSL launch record", info.label);
    const uint32_t count = info.buffer_count;
    const bool pooled = record->direct_buffers < count &&
                        count + (record->table_bytes != 0 ? 1 : 0) > device.limits.maxStorageBuffersPerShaderStage;
    function.buffers = reinterpret_cast<const bundle::WgslBuffer*>(record + 1);
    function.direct_buffers = pooled ? record->direct_buffers : count;
    function.table_bytes = record->table_bytes;

    runtime::Array<WGPUBindGroupLayoutEntry> layout;
    if (!layout.resize(device.host.allocator, count + 4) ||
        !function.sizes.resize(device.host.allocator, info.dynamic_shared_count)) {
        return runtime::out_of_memory(error);
    }
    uint32_t used = 0;
    for (; used < function.direct_buffers; ++used) {
        layout[used] = layout_entry(used, info.buffer_written[used] != 0 ? WGPUBufferBindingType_Storage
                                                                         : WGPUBufferBindingType_ReadOnlyStorage);
    }
    layout[used++] = layout_entry(count, WGPUBufferBindingType_Uniform);
    if (record->table_bytes != 0) {
        layout[used++] = layout_entry(count + 1, WGPUBufferBindingType_ReadOnlyStorage);
        function.tables = device.create_buffer(round_up(record->table_bytes, bundle::kWgslPieceBytes),
                                               WGPUBufferUsage_Storage | kCopyUsage);
        device.api.QueueWriteBuffer(device.queue, function.tables, 0, function.buffers + count, record->table_bytes);
    }
    if (pooled) layout[used++] = layout_entry(count + 2, WGPUBufferBindingType_Storage);
    const weft_module_info& module = source.modules[pooled ? record->pooled_module : info.module];
    if (module.format != WEFT_FORMAT_WGSL)
        return weft_error_set(error, WEFT_UNSUPPORTED, "'%s' is not WGSL", info.label);
    const char* text = text_for(device.api, module);
    runtime::Array<char> probed;
    if (device.loop_status != nullptr) {
        layout[used++] = layout_entry(count + 3, WGPUBufferBindingType_Storage);
        if (!add_loop_probe(device, text, count + 3, probed)) return runtime::out_of_memory(error);
        if (probed.size() != 0) text = probed.data();
    }
    device.create_shader(function.shader, text, layout.data(), used);
    if (info.dynamic_shared_count == 0) device.create_pipeline(function.shader, info.name, nullptr, 0);
    return WEFT_OK;
}

}  // namespace

weft_status load(Device& device, const weft_code& source, Code& code, weft_error* error) {
    if (!code.functions.create(device.host.allocator, source.function_count)) return runtime::out_of_memory(error);
    for (uint32_t i = 0; i < source.function_count; ++i) {
        code.functions[i].info = &source.functions[i];
        WEFT_RETURN_IF_FAILED(load_function(device, source, code.functions[i], error));
    }
    return WEFT_OK;
}

weft_status specialise(Device& device, Function& function, const int64_t* scalars, weft_error* error) {
    const weft_function_info& info = *function.info;
    runtime::Array<WGPUConstantEntry> constants;
    if (!constants.resize(device.host.allocator, info.dynamic_shared_count)) return runtime::out_of_memory(error);
    bool changed = false;
    for (uint32_t i = 0; i < info.dynamic_shared_count; ++i) {
        // The core has held their sum against the device's limit.
        const auto elements = static_cast<int32_t>(scalars[info.dynamic_shared[2 * i]]);
        const uint64_t bytes = elements > 0 ? uint64_t{info.dynamic_shared[2 * i + 1]} * elements : 1;
        const auto pieces = static_cast<uint32_t>(round_up(bytes, bundle::kWgslPieceBytes) / bundle::kWgslPieceBytes);
        DynamicSize& size = function.sizes[i];
        changed |= size.pieces != pieces;
        size.pieces = pieces;
        snprintf(size.id, sizeof size.id, "%u", i);
        constants[i] = {nullptr, text_of(size.id), static_cast<double>(pieces)};
    }
    if (!changed) return WEFT_OK;
    device.begin();
    device.create_pipeline(function.shader, info.name, constants.data(), info.dynamic_shared_count);
    const weft_status status = device.end(WEFT_OK, error);
    if (status != WEFT_OK) function.sizes[0].pieces = 0;
    return status;
}

}  // namespace weft::webgpu
