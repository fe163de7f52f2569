#include "runtime/drivers/vulkan/code.h"

#include "bundle/vocabulary.h"
#include "runtime/drivers/vulkan/copy.h"

namespace weft::vulkan {
namespace {

uint32_t shared_bytes(const weft_function_info& function, const weft_dispatch& dispatch, uint32_t array) {
    const auto count = static_cast<uint32_t>(dispatch.scalars[function.dynamic_shared[2 * array]]);
    return runtime::round_up(runtime::max(count * function.dynamic_shared[2 * array + 1], 1U),
                             bundle::kSharedAlignment);
}

bool has_element_sizes(const weft_function_info& function) {
    if (function.driver_data_bytes < function.buffer_count) return false;
    const auto* element_bytes = static_cast<const uint8_t*>(function.driver_data);
    for (uint32_t i = 0; i < function.buffer_count; ++i) {
        if (element_bytes[i] == 0) return false;
    }
    return true;
}

}  // namespace

Code::~Code() {
    for (Buffer& tables : tables_) device_.release(tables);
    while (Pipeline* pipeline = pipelines_) {
        pipelines_ = pipeline->next;
        device_.vk.DestroyPipeline(device_.handle, pipeline->handle, nullptr);
        runtime::destroy(device_.allocator, pipeline);
    }
}

weft_status Code::load(weft_error* error) {
    if (!tables_.resize(device_.allocator, code_.function_count) ||
        !shaders_.resize(device_.allocator, code_.function_count))
        return check(VK_ERROR_OUT_OF_HOST_MEMORY, "compile a shader", error);
    for (uint32_t i = 0; i < code_.function_count; ++i) {
        const weft_function_info& function = code_.functions[i];
        if (!has_element_sizes(function) ||
            !shaders_[i].read(function, code_.modules[function.module], device_.bound_buffers)) {
            return weft_error_set(error, WEFT_INVALID_BUNDLE, "'%s' is not a SPIR-V function that Weft can call",
                                  function.name);
        }
        const uint32_t count = buffers_with_tables(function);
        // Foreign code takes each array to start where its binding does, so it cannot find one in a pool.
        if ((bindings_of(i).pooled != 0 && runtime::same_text(code_.profile, bundle::kForeignProfile)) ||
            (count > bindings_of(i).bound && !device_.has_addresses())) {
            return weft_error_set(error, WEFT_UNSUPPORTED,
                                  "'%s' uses %u arrays at once, and this Vulkan device takes %u", function.label, count,
                                  device_.bound_buffers);
        }
        if (table_bytes(function) != 0) WEFT_RETURN_IF_FAILED(upload_tables(function, tables_[i], error));
    }
    return WEFT_OK;
}

weft_status Code::upload_tables(const weft_function_info& function, Buffer& tables, weft_error* error) {
    const uint64_t bytes = table_bytes(function);
    WEFT_RETURN_IF_FAILED(
        device_.allocate(runtime::round_up<uint64_t>(bytes, kPieceBytes), Placement::Device, tables, error));
    const weft_memory memory = memory_of(tables.handle);
    void* source = static_cast<uint8_t*>(const_cast<void*>(function.driver_data)) + function.buffer_count;
    const weft_copy upload = {.destination = {.memory = &memory}, .source = {.host = source}, .run_bytes = bytes};
    WEFT_RETURN_IF_FAILED(copy_runs(device_, upload, error));
    return device_.wait(device_.ticket(), WEFT_FOREVER, error);
}

weft_status Code::compile(Pipeline& pipeline, weft_error* error) const {
    const weft_function_info& function = code_.functions[pipeline.function];
    const uint32_t count = function.dynamic_shared_count;
    runtime::Array<VkSpecializationMapEntry> entries;
    const Shader& shader = shaders_[pipeline.function];
    runtime::Array<uint32_t> words;
    if (!entries.resize(device_.allocator, count) || !shader.fit(device_, words))
        return check(VK_ERROR_OUT_OF_HOST_MEMORY, "compile a shader", error);
    for (uint32_t i = 0; i < count; ++i) entries[i] = {i, 4 * i, 4};
    const VkSpecializationInfo sizes = {count, entries.data(), 4 * size_t{count}, pipeline.shared_bytes.data()};

    const VkShaderModuleCreateInfo source = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = 4 * words.size(), .pCode = words.data()};
    VkComputePipelineCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                  .pName = function.name,
                                                  .pSpecializationInfo = count != 0 ? &sizes : nullptr},
                                        .layout = device_.pipeline_layout};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT subgroup_size;
    shader.ask_for_subgroups(device_.adapter, info.stage, subgroup_size);
    const DeviceCalls& vk = device_.vk;
    WEFT_RETURN_IF_FAILED(
        check(vk.CreateShaderModule(device_.handle, &source, nullptr, &info.stage.module), "read a shader", error));
    const VkResult result =
        vk.CreateComputePipelines(device_.handle, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline.handle);
    vk.DestroyShaderModule(device_.handle, info.stage.module, nullptr);
    return check(result, "compile a shader", error);
}

weft_status Code::pipeline_for(const weft_dispatch& dispatch, VkPipeline& pipeline, weft_error* error) {
    const weft_function_info& function = code_.functions[dispatch.function];
    for (const Pipeline* known = pipelines_; known != nullptr; known = known->next) {
        bool same = known->function == dispatch.function;
        for (uint32_t i = 0; same && i < function.dynamic_shared_count; ++i)
            same = known->shared_bytes[i] == shared_bytes(function, dispatch, i);
        if (!same) continue;
        pipeline = known->handle;
        return WEFT_OK;
    }

    auto* made = runtime::make<Pipeline>(device_.allocator, pipelines_, dispatch.function);
    const bool has_room =
        made != nullptr && made->shared_bytes.resize(device_.allocator, function.dynamic_shared_count);
    for (uint32_t i = 0; has_room && i < function.dynamic_shared_count; ++i)
        made->shared_bytes[i] = shared_bytes(function, dispatch, i);
    const weft_status status =
        has_room ? compile(*made, error) : check(VK_ERROR_OUT_OF_HOST_MEMORY, "compile a shader", error);
    if (!has_room || status != WEFT_OK) {
        runtime::destroy(device_.allocator, made);
        return status;
    }
    pipelines_ = made;
    pipeline = made->handle;
    return WEFT_OK;
}

}  // namespace weft::vulkan
