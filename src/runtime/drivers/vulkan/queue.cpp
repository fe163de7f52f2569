// The part of `Device` that records, submits and waits.
#include "runtime/core/intrinsics.h"
#include "runtime/drivers/vulkan/device.h"

namespace weft::vulkan {

void Device::barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after) const {
    // Naming every kind of access costs NVIDIA's driver 3 µs more between two dispatches.
    const bool between_shaders = (before | after) == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    const VkAccessFlags write = between_shaders ? VK_ACCESS_SHADER_WRITE_BIT : VK_ACCESS_MEMORY_WRITE_BIT;
    const VkAccessFlags read = between_shaders ? VK_ACCESS_SHADER_READ_BIT : VK_ACCESS_MEMORY_READ_BIT;
    const VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, write, read | write};
    vk.CmdPipelineBarrier(commands, before, after, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

weft_status Device::begin(VkCommandBuffer& commands, VkCommandBufferUsageFlags usage, weft_error* error) {
    if (commands == VK_NULL_HANDLE) {
        const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                  .commandPool = command_pool,
                                                  .commandBufferCount = 1};
        WEFT_RETURN_IF_FAILED(
            check(vk.AllocateCommandBuffers(handle, &info, &commands), "make a command buffer", error));
    }
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
    WEFT_RETURN_IF_FAILED(check(vk.BeginCommandBuffer(commands, &info), "record commands", error));
    barrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
            VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT);
    return WEFT_OK;
}

weft_status Device::free_next_batch(weft_error* error) {
    return submitted_ < kBatches ? WEFT_OK : wait(submitted_ + 1 - kBatches, WEFT_FOREVER, error);
}

weft_status Device::begin_once(VkCommandBuffer& commands, weft_error* error) {
    WEFT_RETURN_IF_FAILED(free_next_batch(error));
    Batch& batch = batches_[(submitted_ + 1) % kBatches];
    WEFT_RETURN_IF_FAILED(begin(batch.commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, error));
    commands = batch.commands;
    return WEFT_OK;
}

weft_status Device::end(VkCommandBuffer commands, weft_error* error) const {
    barrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT);
    return check(vk.EndCommandBuffer(commands), "record commands", error);
}

weft_status Device::submit(VkCommandBuffer commands, weft_error* error) {
    WEFT_RETURN_IF_FAILED(free_next_batch(error));
    VkFence& fence = batches_[(submitted_ + 1) % kBatches].fence;
    const VkFenceCreateInfo fence_info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    WEFT_RETURN_IF_FAILED(check(fence == VK_NULL_HANDLE ? vk.CreateFence(handle, &fence_info, nullptr, &fence)
                                                        : vk.ResetFences(handle, 1, &fence),
                                "make a fence", error));
    const VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    WEFT_RETURN_IF_FAILED(
        check(vk.QueueSubmit(static_cast<VkQueue>(native_.queue), 1, &info, fence), "submit work", error));
    ++submitted_;
    return WEFT_OK;
}

weft_status Device::wait(uint64_t ticket, uint64_t timeout_ns, weft_error* error) {
    if (ticket <= finished_) return WEFT_OK;
    // A fence may be reused only when it has itself been seen to signal, so wait for the earlier ones too.
    VkFence fences[kBatches];
    uint32_t count = 0;
    for (uint64_t at = finished_ + 1; at <= ticket; ++at) fences[count++] = batches_[at % kBatches].fence;
    const VkResult result = vk.WaitForFences(handle, count, fences, VK_TRUE, timeout_ns);
    if (result == VK_TIMEOUT) return WEFT_TIMEOUT;
    WEFT_RETURN_IF_FAILED(check(result, "finish its work", error));
    finished_ = ticket;
    return WEFT_OK;
}

weft_status Device::check_loops(weft_error* error) const {
    if (!adapter.limits_loops || runtime::atomic_at(status.mapped).exchange(0, std::memory_order_relaxed) == 0)
        return WEFT_OK;
    return weft_error_set(
        error, WEFT_DEVICE_ERROR,
        "a thread needed more than the 65535 loop iterations that lavapipe allows, so the results are "
        "incomplete; use another device, such as cpu");
}

}  // namespace weft::vulkan
