// Physical devices: which can serve, what each offers, and making a logical device on one.
#pragma once

#include "runtime/drivers/vulkan/api.h"

namespace weft::vulkan {

constexpr uint32_t kMostAdapters = 32;

struct Adapter {
    VkPhysicalDevice handle;
    uint32_t queue_family;
    uint32_t timestamp_bits;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t max_allocation_bytes;
    uint32_t subgroup_size;
    bool takes_subgroup_size;  ///< With `WEFT_FEATURE_FULL_SUBGROUPS`, a group of any size may be given one.
    bool varies_subgroup_size;
    /// The sum of the float widths that must all have the same rounding mode: 0, 16 + 64, or 16 + 32 + 64.
    uint32_t tied_float_widths;
    uint32_t compute_units;
    weft_features features;
    bool limits_loops;  ///< lavapipe: see `kLoopProbeWord`.
    /// As MoltenVK is. Weft uses nothing that such a device lacks, but must enable the extension that says so.
    bool is_portability_subset;
};

/// Those with Vulkan 1.1 and a compute queue: discrete GPUs first, emulated ones last.
uint32_t list_adapters(const Instance& instance, VkPhysicalDevice (&handles)[kMostAdapters]);

/// With `queue_family` WEFT_NONE, takes the first that can compute.
weft_status describe_adapter(const Instance& instance, const weft_allocator& allocator, VkPhysicalDevice handle,
                             uint32_t queue_family, Adapter& adapter, weft_error* error);

/// Keeps the features that are `enabled`, less those that would be unsound without the others.
void restrict_features(Adapter& adapter, weft_features enabled);

/// Makes a device with one queue and with `adapter.features`.
weft_status create_device(const Instance& instance, const Adapter& adapter, VkDevice& device, weft_error* error);

}  // namespace weft::vulkan
