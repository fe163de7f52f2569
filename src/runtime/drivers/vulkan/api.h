// The Vulkan loader, opened at run time, and the calls that the driver makes.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "runtime/core/error.h"
#include "weft/weft_driver.h"

// clang-format off
#define WEFT_VULKAN_INSTANCE_CALLS(X)                                                                                  \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) X(CreateDevice)               \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)                       \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceMemoryProperties) X(GetDeviceProcAddr)

#define WEFT_VULKAN_DEVICE_CALLS(X)                                                                                    \
    X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit)                                                                  \
    X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences)                                                     \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory)                                \
    X(AllocateMemory) X(FreeMemory) X(MapMemory)                                                                       \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)                          \
    X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout)        \
    X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets)                 \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(FreeCommandBuffers)                         \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdPipelineBarrier) X(CmdCopyBuffer)                                   \
    X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch)                                     \
    X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) X(CmdResetQueryPool) X(CmdWriteTimestamp)
// clang-format on

namespace weft::vulkan {

/// Structs of nothing but functions, which are filled in by name.
struct InstanceCalls {
#define WEFT_VULKAN_MEMBER(name) PFN_vk##name name;
    WEFT_VULKAN_INSTANCE_CALLS(WEFT_VULKAN_MEMBER)
};

struct DeviceCalls {
    WEFT_VULKAN_DEVICE_CALLS(WEFT_VULKAN_MEMBER)
    WEFT_VULKAN_MEMBER(GetBufferDeviceAddress)  ///< Null before Vulkan 1.2.
#undef WEFT_VULKAN_MEMBER
};

/// The loader and a `VkInstance`: its own, or the caller's.
class Instance {
  public:
    Instance() = default;
    Instance(const Instance&) = delete;
    Instance& operator=(const Instance&) = delete;
    ~Instance();

    /// Makes an instance, unless one is `given`.
    weft_status open(VkInstance given, weft_error* error);
    weft_status load(VkDevice device, DeviceCalls& calls, weft_error* error) const;

    VkInstance handle = VK_NULL_HANDLE;
    InstanceCalls vk = {};
    PFN_vkGetInstanceProcAddr find = nullptr;

  private:
    bool owned_ = false;
};

/// Turns a result into a status. `doing` completes "Vulkan could not ...".
weft_status check(VkResult result, const char* doing, weft_error* error);

}  // namespace weft::vulkan
