#include "runtime/drivers/vulkan/adapter.h"

#include <string.h>

#include "bundle/vocabulary.h"
#include "runtime/core/memory.h"
#include "runtime/drivers/vulkan/matrices.h"
#include "runtime/platform/system.h"

namespace weft::vulkan {
namespace {

constexpr uint32_t kMostFamilies = 16;
constexpr char kPortabilitySubset[] = "VK_KHR_portability_subset";

/// The features that take an extension.
constexpr struct {
    weft_features feature;
    const char* name;
} kExtensions[] = {{WEFT_FEATURE_FLOAT_ATOMIC_ADD, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME},
                   {WEFT_FEATURE_FULL_SUBGROUPS, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
                   {WEFT_FEATURE_COOPERATIVE_MATRICES, kMatricesExtension}};

/// The feature structs that Weft knows, to ask with or to enable with.
struct FeatureChain {
    VkPhysicalDeviceFeatures2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
    MatrixFeatures matrices;

    /// Of the extensions' structs, it links those of the `extended` features.
    FeatureChain(const Adapter& adapter, weft_features extended) {
        const auto link = [&](void* features, void*& next) {
            next = head.pNext;
            head.pNext = features;
        };
        if ((extended & WEFT_FEATURE_FULL_SUBGROUPS) != 0) link(&sizes, sizes.pNext);
        if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return;
        link(&v11, v11.pNext);
        link(&v12, v12.pNext);
        if ((extended & WEFT_FEATURE_FLOAT_ATOMIC_ADD) != 0) link(&atomics, atomics.pNext);
        if ((extended & WEFT_FEATURE_COOPERATIVE_MATRICES) != 0) link(&matrices, matrices.next);
    }

    /// Calls `visit(feature, flag)` for each flag that a feature stands for.
    template <typename Visit>
    void for_each_flag(Visit visit) {
        visit(WEFT_FEATURE_FLOAT16, v12.shaderFloat16);
        visit(WEFT_FEATURE_FLOAT64, head.features.shaderFloat64);
        visit(WEFT_FEATURE_INT64, head.features.shaderInt64);
        visit(WEFT_FEATURE_INT64, v12.shaderSubgroupExtendedTypes);
        visit(WEFT_FEATURE_NARROW_STORAGE, v11.storageBuffer16BitAccess);
        visit(WEFT_FEATURE_NARROW_STORAGE, v12.storageBuffer8BitAccess);
        visit(WEFT_FEATURE_FLOAT_ATOMIC_ADD, atomics.shaderBufferFloat32Atomics);
        visit(WEFT_FEATURE_FLOAT_ATOMIC_ADD, atomics.shaderSharedFloat32Atomics);
        visit(WEFT_FEATURE_FLOAT_ATOMIC_ADD, atomics.shaderBufferFloat32AtomicAdd);
        visit(WEFT_FEATURE_FLOAT_ATOMIC_ADD, atomics.shaderSharedFloat32AtomicAdd);
        visit(WEFT_FEATURE_BUFFER_ADDRESSES, v12.bufferDeviceAddress);
        visit(WEFT_FEATURE_COOPERATIVE_MATRICES, matrices.matrices);
        visit(WEFT_FEATURE_COOPERATIVE_MATRICES, v12.vulkanMemoryModel);
        visit(WEFT_FEATURE_FULL_SUBGROUPS, sizes.subgroupSizeControl);
        visit(WEFT_FEATURE_FULL_SUBGROUPS, sizes.computeFullSubgroups);
    }
};

struct Extensions {
    weft_features features = 0;
    bool nvidia_multiprocessors = false;
    bool portability_subset = false;
};

/// Returns the family, or WEFT_NONE.
uint32_t find_family(const Instance& instance, VkPhysicalDevice handle, uint32_t wanted, uint32_t& timestamp_bits) {
    VkQueueFamilyProperties families[kMostFamilies];
    uint32_t count = kMostFamilies;
    instance.vk.GetPhysicalDeviceQueueFamilyProperties(handle, &count, families);
    for (uint32_t family = 0; family < count; ++family) {
        if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0 || (wanted != WEFT_NONE && wanted != family))
            continue;
        timestamp_bits = families[family].timestampValidBits;
        return family;
    }
    return WEFT_NONE;
}

weft_status find_extensions(const Instance& instance, const weft_allocator& allocator, VkPhysicalDevice handle,
                            Extensions& found, weft_error* error) {
    uint32_t count = 0;
    instance.vk.EnumerateDeviceExtensionProperties(handle, nullptr, &count, nullptr);
    runtime::Array<VkExtensionProperties> extensions;
    VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (extensions.resize(allocator, count)) {
        result = instance.vk.EnumerateDeviceExtensionProperties(handle, nullptr, &count, extensions.data());
    }
    for (const VkExtensionProperties& extension : extensions) {
        for (const auto& [feature, name] : kExtensions)
            found.features |= runtime::same_text(extension.extensionName, name) ? feature : 0;
        found.nvidia_multiprocessors |=
            runtime::same_text(extension.extensionName, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
        found.portability_subset |= runtime::same_text(extension.extensionName, kPortabilitySubset);
    }
    return check(result, "list a device's extensions", error);
}

uint32_t tied_float_widths(const VkPhysicalDeviceFloatControlsProperties& floats) {
    if (floats.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) return 0;
    return floats.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY ? 16 + 64
                                                                                                : 16 + 32 + 64;
}

/// Whether floats of these widths can be rounded to nearest even, with all that are tied to them.
bool rounds_to_even(const VkPhysicalDeviceFloatControlsProperties& floats, uint32_t widths) {
    const uint32_t able = 16 * floats.shaderRoundingModeRTEFloat16 + 32 * floats.shaderRoundingModeRTEFloat32 +
                          64 * floats.shaderRoundingModeRTEFloat64;
    if ((widths & tied_float_widths(floats)) != 0) widths |= tied_float_widths(floats);
    return (widths & ~able) == 0;
}

weft_features usable_features(FeatureChain& chain, const VkPhysicalDeviceSubgroupProperties& subgroups,
                              const VkPhysicalDeviceFloatControlsProperties& floats) {
    constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                                   VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    weft_features known = 0;
    weft_features missing = 0;
    const auto need = [&](weft_features feature, uint32_t present) {
        known |= feature;
        if (present == 0) missing |= feature;
    };
    chain.for_each_flag(need);
    need(WEFT_FEATURE_SUBGROUPS, (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                                     (subgroups.supportedOperations & kOperations) == kOperations &&
                                     subgroups.subgroupSize <= bundle::kMostSubgroupLanes);
    need(WEFT_FEATURE_FLOAT16, rounds_to_even(floats, 16));
    need(WEFT_FEATURE_FLOAT64, (missing & WEFT_FEATURE_INT64) == 0);
    need(WEFT_FEATURE_STRICT_FLOAT, (missing & WEFT_FEATURE_FLOAT64) == 0);
    need(WEFT_FEATURE_STRICT_FLOAT, rounds_to_even(floats, 32 + 64));
    need(WEFT_FEATURE_STRICT_FLOAT,
         floats.shaderSignedZeroInfNanPreserveFloat32 & floats.shaderSignedZeroInfNanPreserveFloat64);
    need(WEFT_FEATURE_COOPERATIVE_MATRICES, (missing & WEFT_FEATURE_FLOAT16) == 0);
    return known & ~missing;
}

/// Vulkan has no common way to ask, and the plan needs only a rough figure.
uint32_t guess_compute_units(VkPhysicalDeviceType type) {
    if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return runtime::platform::count_usable_cores();
    return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 48 : 12;
}

}  // namespace

uint32_t list_adapters(const Instance& instance, VkPhysicalDevice (&handles)[kMostAdapters]) {
    VkPhysicalDevice all[kMostAdapters];
    uint32_t total = kMostAdapters;
    if (instance.vk.EnumeratePhysicalDevices(instance.handle, &total, all) < VK_SUCCESS) return 0;
    constexpr VkPhysicalDeviceType kBestFirst[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER, VK_PHYSICAL_DEVICE_TYPE_CPU};
    uint32_t count = 0;
    for (const VkPhysicalDeviceType type : kBestFirst) {
        for (uint32_t i = 0; i < total; ++i) {
            VkPhysicalDeviceProperties properties;
            instance.vk.GetPhysicalDeviceProperties(all[i], &properties);
            uint32_t timestamp_bits = 0;
            if (properties.deviceType == type && properties.apiVersion >= VK_API_VERSION_1_1 &&
                find_family(instance, all[i], WEFT_NONE, timestamp_bits) != WEFT_NONE) {
                handles[count++] = all[i];
            }
        }
    }
    return count;
}

weft_status describe_adapter(const Instance& instance, const weft_allocator& allocator, VkPhysicalDevice handle,
                             uint32_t queue_family, Adapter& adapter, weft_error* error) {
    adapter.handle = handle;
    adapter.queue_family = find_family(instance, handle, queue_family, adapter.timestamp_bits);
    if (adapter.queue_family == WEFT_NONE) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "Vulkan queue family %u cannot compute", queue_family);
    }
    instance.vk.GetPhysicalDeviceProperties(handle, &adapter.properties);
    instance.vk.GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
    Extensions extensions;
    WEFT_RETURN_IF_FAILED(find_extensions(instance, allocator, handle, extensions, error));

    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceFloatControlsProperties floats = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES,
                                                      extensions.nvidia_multiprocessors ? &nvidia : nullptr};
    VkPhysicalDeviceSubgroupProperties subgroups = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
        adapter.properties.apiVersion >= VK_API_VERSION_1_2 ? &floats : nullptr};
    VkPhysicalDeviceMaintenance3Properties sizes = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
                                                    &subgroups};
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT lanes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT, &sizes};
    VkPhysicalDeviceProperties2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
    if ((extensions.features & WEFT_FEATURE_FULL_SUBGROUPS) != 0) head.pNext = &lanes;
    instance.vk.GetPhysicalDeviceProperties2(handle, &head);

    const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
    const auto takes_size = [&](uint32_t size) {
        return (lanes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 && size >= lanes.minSubgroupSize &&
               size <= lanes.maxSubgroupSize &&
               uint64_t{size} * lanes.maxComputeWorkgroupSubgroups >= limits.maxComputeWorkGroupInvocations;
    };
    const bool has_matrices =
        (extensions.features & WEFT_FEATURE_COOPERATIVE_MATRICES) != 0 &&
        (subgroups.subgroupSize == kMatrixLanes || (takes_size(subgroups.subgroupSize) && takes_size(kMatrixLanes))) &&
        limits.maxComputeSharedMemorySize >= 48 << 10 && has_half_matrices(instance, handle);
    FeatureChain chain(adapter, extensions.features & ~(has_matrices ? 0 : WEFT_FEATURE_COOPERATIVE_MATRICES));
    instance.vk.GetPhysicalDeviceFeatures2(handle, &chain.head);

    adapter.max_allocation_bytes = sizes.maxMemoryAllocationSize;
    adapter.subgroup_size = subgroups.subgroupSize;
    adapter.takes_subgroup_size = takes_size(subgroups.subgroupSize);
    adapter.varies_subgroup_size = lanes.minSubgroupSize != lanes.maxSubgroupSize;
    adapter.tied_float_widths = tied_float_widths(floats);
    adapter.compute_units =
        nvidia.shaderSMCount != 0 ? nvidia.shaderSMCount : guess_compute_units(adapter.properties.deviceType);
    adapter.features = usable_features(chain, subgroups, floats);
    restrict_features(adapter, adapter.features);
    if (runtime::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >=
            bundle::kLargeGroupThreads &&
        limits.maxComputeSharedMemorySize >= bundle::kLargeGroupBytes)
        adapter.features |= WEFT_FEATURE_LARGE_GROUPS;
    adapter.is_portability_subset = extensions.portability_subset;
    adapter.limits_loops = strstr(adapter.properties.deviceName, "llvmpipe") != nullptr;
    return WEFT_OK;
}

void restrict_features(Adapter& adapter, weft_features enabled) {
    adapter.features &= enabled;
    const bool has_control = (adapter.features & WEFT_FEATURE_FULL_SUBGROUPS) != 0;
    if (!has_control) adapter.features &= ~WEFT_FEATURE_COOPERATIVE_MATRICES;
    // Left to choose, such a driver may run narrow subgroups and still report the wide size.
    if (adapter.varies_subgroup_size && !(has_control && adapter.takes_subgroup_size))
        adapter.features &= ~(WEFT_FEATURE_SUBGROUPS | WEFT_FEATURE_COOPERATIVE_MATRICES);
}

weft_status create_device(const Instance& instance, const Adapter& adapter, VkDevice& device, weft_error* error) {
    FeatureChain chain(adapter, adapter.features);
    chain.for_each_flag([&](weft_features feature, VkBool32& flag) { flag = (adapter.features & feature) != 0; });
    const char* extensions[sizeof kExtensions / sizeof kExtensions[0] + 1];
    uint32_t extension_count = 0;
    if (adapter.is_portability_subset) extensions[extension_count++] = kPortabilitySubset;
    for (const auto& [feature, name] : kExtensions) {
        if ((adapter.features & feature) != 0) extensions[extension_count++] = name;
    }
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = adapter.queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = &chain.head,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = extension_count,
                                     .ppEnabledExtensionNames = extensions};
    return check(instance.vk.CreateDevice(adapter.handle, &info, nullptr, &device), "open the device", error);
}

}  // namespace weft::vulkan
