#include "runtime/drivers/vulkan/device.h"

#include "bundle/spirv_launch.h"
#include "runtime/platform/system.h"

namespace weft::vulkan {

using namespace bundle::spirv;

Device::~Device() {
    if (command_pool != VK_NULL_HANDLE) {
        weft_error ignored;
        wait(submitted_, WEFT_FOREVER, &ignored);
        for (const Batch& batch : batches_) vk.DestroyFence(handle, batch.fence, nullptr);
        release(staging.buffer);
        release(status);
        vk.DestroyPipelineLayout(handle, pipeline_layout, nullptr);
        vk.DestroyDescriptorSetLayout(handle, set_layout, nullptr);
        vk.DestroyCommandPool(handle, command_pool, nullptr);
    }
    if (owned_ && vk.DestroyDevice != nullptr) vk.DestroyDevice(handle, nullptr);
}

weft_status Device::connect(const weft_host& host, weft_error* error) {
    WEFT_RETURN_IF_FAILED(instance.open(VK_NULL_HANDLE, error));
    VkPhysicalDevice handles[kMostAdapters];
    const uint32_t count = list_adapters(instance, handles);
    if (host.index >= count) {
        return weft_error_set(error, WEFT_NOT_FOUND, "there is no Vulkan device %u: this machine has %u", host.index,
                              count);
    }
    WEFT_RETURN_IF_FAILED(describe_adapter(instance, allocator, handles[host.index], WEFT_NONE, adapter, error));
    const runtime::platform::Setting wanted("WEFT_VULKAN_FEATURES");
    if (wanted.get() != nullptr && runtime::same_text(wanted.get(), "core")) adapter.features = 0;
    WEFT_RETURN_IF_FAILED(create_device(instance, adapter, handle, error));
    owned_ = true;
    WEFT_RETURN_IF_FAILED(instance.load(handle, vk, error));
    VkQueue queue = VK_NULL_HANDLE;
    vk.GetDeviceQueue(handle, adapter.queue_family, 0, &queue);
    native_ = {sizeof native_, adapter.queue_family, instance.handle, adapter.handle, handle, queue};
    return WEFT_OK;
}

weft_status Device::adopt(const weft_host& host, weft_error* error) {
    native_ = runtime::read_sized(static_cast<const weft_vulkan_native*>(host.native));
    if (native_.instance == nullptr || native_.physical_device == nullptr || native_.device == nullptr ||
        native_.queue == nullptr) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                              "weft_vulkan_native needs an instance, a physical device, a device and a queue");
    }
    WEFT_RETURN_IF_FAILED(instance.open(static_cast<VkInstance>(native_.instance), error));
    WEFT_RETURN_IF_FAILED(describe_adapter(instance, allocator, static_cast<VkPhysicalDevice>(native_.physical_device),
                                           native_.queue_family, adapter, error));
    handle = static_cast<VkDevice>(native_.device);
    restrict_features(adapter, native_.features);
    return instance.load(handle, vk, error);
}

weft_status Device::create_layouts(weft_error* error) {
    bound_buffers = runtime::min(limits().maxPerStageDescriptorStorageBuffers - 1, kBoundBuffers);
    VkDescriptorSetLayoutBinding bindings[kFirstBufferBinding + kBoundBuffers];
    uint32_t count = 0;
    for (; count < kFirstBufferBinding + bound_buffers; ++count) {
        const auto type =
            count == kLaunchBinding ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        bindings[count] = {count, type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    }
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = count, .pBindings = bindings};
    WEFT_RETURN_IF_FAILED(
        check(vk.CreateDescriptorSetLayout(handle, &set, nullptr, &set_layout), "make a layout", error));
    const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * kPushWords};
    const VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .setLayoutCount = 1,
                                               .pSetLayouts = &set_layout,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &pushed};
    return check(vk.CreatePipelineLayout(handle, &layout, nullptr, &pipeline_layout), "make a layout", error);
}

void Device::describe(weft_device_info& info) const {
    if (adapter.timestamp_bits != 0) info.flags |= WEFT_DEVICE_TIMESTAMPS;
    if (adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) info.flags |= WEFT_DEVICE_SOFTWARE;
    info.name = adapter.properties.deviceName;
    info.native = &native_;
    info.features = adapter.features;
    info.compute_units = adapter.compute_units;
    info.subgroup_size = (adapter.features & WEFT_FEATURE_SUBGROUPS) != 0 ? adapter.subgroup_size : 1;
    info.max_group_threads = limits().maxComputeWorkGroupInvocations;
    for (int axis = 0; axis < 3; ++axis) info.max_group_size[axis] = limits().maxComputeWorkGroupSize[axis];
    info.max_shared_bytes = limits().maxComputeSharedMemorySize;
    info.max_binding_bytes = limits().maxStorageBufferRange / kPieceBytes * kPieceBytes;
    info.max_buffer_bytes = adapter.max_allocation_bytes;
    for (uint32_t i = 0; i < adapter.memory.memoryHeapCount; ++i) {
        const VkMemoryHeap& heap = adapter.memory.memoryHeaps[i];
        if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
            info.memory_bytes = runtime::max(info.memory_bytes, heap.size);
    }
}

weft_status Device::open(const weft_host& host, weft_device_info& info, weft_error* error) {
    WEFT_RETURN_IF_FAILED(host.native != nullptr ? adopt(host, error) : connect(host, error));
    if (vk.GetBufferDeviceAddress == nullptr) adapter.features &= ~WEFT_FEATURE_BUFFER_ADDRESSES;
    native_.features = adapter.features;
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = adapter.queue_family};
    WEFT_RETURN_IF_FAILED(
        check(vk.CreateCommandPool(handle, &pool, nullptr, &command_pool), "make a command pool", error));
    WEFT_RETURN_IF_FAILED(create_layouts(error));
    WEFT_RETURN_IF_FAILED(allocate(kPieceBytes, Placement::Host, status, error));
    *static_cast<uint32_t*>(status.mapped) = 0;
    describe(info);
    return WEFT_OK;
}

}  // namespace weft::vulkan
