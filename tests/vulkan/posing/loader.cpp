// A libvulkan.so.1 that passes each call to the real one, but has its device pose as hardware that is not at hand.
// The POSE_* variables say what to claim. It prints what each pipeline asks for.
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <vector>

#include "runtime/drivers/vulkan/matrices.h"

namespace {

using weft::vulkan::kMatricesExtension;
using weft::vulkan::MatrixFeatures;

constexpr char kPortabilitySubset[] = "VK_KHR_portability_subset";

PFN_vkGetInstanceProcAddr find_real() {
    static void* const library = dlopen(WEFT_REAL_LOADER, RTLD_NOW | RTLD_LOCAL);
    return reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
}

/// The real function for which `kPosing` stands in.
template <auto kPosing>
decltype(kPosing) real = nullptr;

template <typename Field>
void pose(const char* variable, Field& field) {
    if (const char* text = std::getenv(variable)) field = static_cast<Field>(std::stoul(text, nullptr, 0));
}

bool has_matrices() { return std::getenv("POSE_MATRICES") != nullptr; }

template <typename Struct>
Struct* find_in_chain(const void* chain, int64_t type) {
    auto* link = static_cast<VkBaseOutStructure*>(const_cast<void*>(chain));
    while (link != nullptr && link->sType != type) link = link->pNext;
    return reinterpret_cast<Struct*>(link);
}

void pose_limits(VkPhysicalDeviceProperties& properties) {
    pose("POSE_VENDOR", properties.vendorID);
    pose("POSE_STORAGE_BUFFERS", properties.limits.maxPerStageDescriptorStorageBuffers);
    pose("POSE_BINDING_BYTES", properties.limits.maxStorageBufferRange);
    if (has_matrices()) properties.limits.maxComputeSharedMemorySize = 64 << 10;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
    real<get_properties>(device, properties);
    pose_limits(*properties);
}

void get_chained_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* head) {
    real<get_chained_properties>(device, head);
    pose_limits(head->properties);
    if (auto* floats = find_in_chain<VkPhysicalDeviceFloatControlsProperties>(
            head, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)) {
        pose("POSE_ROUNDING_INDEPENDENCE", floats->roundingModeIndependence);
        pose("POSE_ROUNDS_F64", floats->shaderRoundingModeRTEFloat64);
    }
    if (auto* subgroups = find_in_chain<VkPhysicalDeviceSubgroupProperties>(
            head, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)) {
        pose("POSE_LANES", subgroups->subgroupSize);
    }
    if (auto* lanes = find_in_chain<VkPhysicalDeviceSubgroupSizeControlPropertiesEXT>(
            head, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT)) {
        pose("POSE_MOST_LANES", lanes->maxSubgroupSize);
        pose("POSE_MOST_SUBGROUPS", lanes->maxComputeWorkgroupSubgroups);
        pose("POSE_SIZED_STAGES", lanes->requiredSubgroupSizeStages);
    }
}

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* head) {
    real<get_features>(device, head);
    if (auto* matrices = find_in_chain<MatrixFeatures>(head, MatrixFeatures().structure))
        pose("POSE_MATRICES", matrices->matrices);
}

VkResult list_extensions(VkPhysicalDevice device, const char* layer, uint32_t* count, VkExtensionProperties* list) {
    const VkResult result = real<list_extensions>(device, layer, count, list);
    const auto add = [&](const char* name) {
        if (list != nullptr) std::memcpy(list[*count].extensionName, name, std::strlen(name) + 1);
        ++*count;
    };
    if (has_matrices()) add(kMatricesExtension);
    if (std::getenv("POSE_PORTABILITY_SUBSET") != nullptr) add(kPortabilitySubset);
    return result;
}

VkResult list_matrix_shapes(VkPhysicalDevice /*device*/, uint32_t* count, VkBaseOutStructure* first) {
    constexpr uint32_t kHalvesIntoFloats[] = {16, 16, 16, 0, 0, 1, 1, VK_FALSE, spv::ScopeSubgroup};
    std::memcpy(first + 1, kHalvesIntoFloats, sizeof kHalvesIntoFloats);
    *count = 1;
    return VK_SUCCESS;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
    std::vector names(info->ppEnabledExtensionNames, info->ppEnabledExtensionNames + info->enabledExtensionCount);
    std::erase_if(names, [](const char* name) { return std::strcmp(name, kMatricesExtension) == 0; });
    if (std::erase_if(names, [](const char* name) { return std::strcmp(name, kPortabilitySubset) == 0; }) != 0)
        std::fprintf(stderr, "posing: portability subset\n");
    VkDeviceCreateInfo changed = *info;
    changed.enabledExtensionCount = names.size();
    changed.ppEnabledExtensionNames = names.data();
    return real<create_device>(physical, &changed, allocator, device);
}

VkResult create_set_layout(VkDevice device, const VkDescriptorSetLayoutCreateInfo* info,
                           const VkAllocationCallbacks* allocator, VkDescriptorSetLayout* layout) {
    int64_t limit = INT64_MAX;
    pose("POSE_STORAGE_BUFFERS", limit);
    const auto is_storage = [](const auto& one) { return one.descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER; };
    if (std::count_if(info->pBindings, info->pBindings + info->bindingCount, is_storage) > limit)
        return VK_ERROR_TOO_MANY_OBJECTS;
    return real<create_set_layout>(device, info, allocator, layout);
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info, const VkAllocationCallbacks* allocator,
                       VkShaderModule* module) {
    constexpr size_t kHeaderWords = 5;
    for (size_t at = kHeaderWords; at < info->codeSize / 4; at += info->pCode[at] >> spv::WordCountShift) {
        const uint32_t* words = info->pCode + at;
        if ((words[0] & spv::OpCodeMask) == spv::OpExecutionMode && words[2] == spv::ExecutionModeRoundingModeRTE)
            std::fprintf(stderr, "posing: rounds f%u\n", words[3]);
    }
    return real<create_module>(device, info, allocator, module);
}

VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                          const VkComputePipelineCreateInfo* info, const VkAllocationCallbacks* allocator,
                          VkPipeline* pipelines) {
    const auto* size = find_in_chain<VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT>(
        info->stage.pNext, VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT);
    if (size != nullptr) std::fprintf(stderr, "posing: %u lanes\n", size->requiredSubgroupSize);
    if ((info->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT) != 0)
        std::fprintf(stderr, "posing: full subgroups\n");
    if (has_matrices()) return VK_ERROR_FEATURE_NOT_PRESENT;  // The real device cannot compile them.
    return real<create_pipelines>(device, cache, count, info, allocator, pipelines);
}

template <auto kPosing>
void stand_in(const char* name, const char* wanted, PFN_vkVoidFunction& function) {
    if (function == nullptr || std::strcmp(name, wanted) != 0) return;
    real<kPosing> = reinterpret_cast<decltype(kPosing)>(function);
    function = reinterpret_cast<PFN_vkVoidFunction>(kPosing);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* wanted) {
    PFN_vkVoidFunction function = real<find_for_device>(device, wanted);
    stand_in<create_set_layout>("vkCreateDescriptorSetLayout", wanted, function);
    stand_in<create_module>("vkCreateShaderModule", wanted, function);
    stand_in<create_pipelines>("vkCreateComputePipelines", wanted, function);
    return function;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): Vulkan's name.
extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                   const char* wanted) {
    if (has_matrices() && std::strcmp(wanted, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR") == 0)
        return reinterpret_cast<PFN_vkVoidFunction>(list_matrix_shapes);
    PFN_vkVoidFunction function = find_real()(instance, wanted);
    stand_in<get_properties>("vkGetPhysicalDeviceProperties", wanted, function);
    stand_in<get_chained_properties>("vkGetPhysicalDeviceProperties2", wanted, function);
    stand_in<get_features>("vkGetPhysicalDeviceFeatures2", wanted, function);
    stand_in<list_extensions>("vkEnumerateDeviceExtensionProperties", wanted, function);
    stand_in<create_device>("vkCreateDevice", wanted, function);
    stand_in<find_for_device>("vkGetDeviceProcAddr", wanted, function);
    return function;
}
