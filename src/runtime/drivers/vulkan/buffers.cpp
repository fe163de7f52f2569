// The part of `Device` that allocates.
#include "runtime/drivers/vulkan/device.h"

namespace weft::vulkan {
namespace {

/// Drivers list their memory types best first.
uint32_t find_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed, VkMemoryPropertyFlags wanted) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
        if ((allowed >> type & 1U) != 0 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) return type;
    }
    return WEFT_NONE;
}

/// Vulkan promises every buffer a device-local type and a coherent one.
uint32_t choose_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed, Placement placement) {
    if (placement == Placement::Device) return find_type(memory, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    constexpr VkMemoryPropertyFlags kCoherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const uint32_t cached = find_type(memory, allowed, kCoherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    return cached != WEFT_NONE ? cached : find_type(memory, allowed, kCoherent);
}

weft_status back_with_memory(const Device& device, Placement placement, bool addressed, Buffer& buffer,
                             weft_error* error) {
    VkMemoryRequirements needs;
    device.vk.GetBufferMemoryRequirements(device.handle, buffer.handle, &needs);
    const VkPhysicalDeviceMemoryProperties& memory = device.adapter.memory;
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, addressed ? &flags : nullptr, needs.size,
                                       choose_type(memory, needs.memoryTypeBits, placement)};
    if (info.memoryTypeIndex == WEFT_NONE)
        return check(VK_ERROR_FEATURE_NOT_PRESENT, "find memory for a buffer", error);
    const uint64_t heap_bytes = memory.memoryHeaps[memory.memoryTypes[info.memoryTypeIndex].heapIndex].size;
    if (needs.size > heap_bytes ||
        device.vk.AllocateMemory(device.handle, &info, nullptr, &buffer.memory) != VK_SUCCESS) {
        buffer.memory = VK_NULL_HANDLE;
        return weft_error_set(error, WEFT_OUT_OF_MEMORY,
                              "out of Vulkan memory: no room for %llu more bytes in a heap of %llu",
                              static_cast<unsigned long long>(needs.size), static_cast<unsigned long long>(heap_bytes));
    }
    WEFT_RETURN_IF_FAILED(
        check(device.vk.BindBufferMemory(device.handle, buffer.handle, buffer.memory, 0), "bind memory", error));
    if (placement == Placement::Device) return WEFT_OK;
    return check(device.vk.MapMemory(device.handle, buffer.memory, 0, VK_WHOLE_SIZE, 0, &buffer.mapped), "map memory",
                 error);
}

}  // namespace

weft_status Device::allocate(uint64_t bytes, Placement placement, Buffer& buffer, weft_error* error) {
    if (allocations_ >= limits().maxMemoryAllocationCount) {
        return weft_error_set(error, WEFT_OUT_OF_MEMORY,
                              "this would be allocation %u, and the Vulkan device allows %u at a time",
                              allocations_ + 1, limits().maxMemoryAllocationCount);
    }
    const bool addressed = placement == Placement::Device && has_addresses();
    VkBufferUsageFlags usage =
        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    if (addressed) usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    if (placement == Placement::Host) usage |= VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes, .usage = usage};
    VkBuffer made = VK_NULL_HANDLE;
    WEFT_RETURN_IF_FAILED(check(vk.CreateBuffer(handle, &info, nullptr, &made), "make a buffer", error));
    buffer.handle = made;
    ++allocations_;
    const weft_status result = back_with_memory(*this, placement, addressed, buffer, error);
    if (result != WEFT_OK) release(buffer);
    return result;
}

void Device::release(Buffer& buffer) {
    if (buffer.handle == VK_NULL_HANDLE) return;
    vk.DestroyBuffer(handle, buffer.handle, nullptr);
    vk.FreeMemory(handle, buffer.memory, nullptr);
    --allocations_;
    buffer = {};
}

}  // namespace weft::vulkan
