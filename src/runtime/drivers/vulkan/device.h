// An open device: its memory and its one queue. The core never calls it from two threads at once.
#pragma once

#include "runtime/core/memory.h"
#include "runtime/drivers/vulkan/adapter.h"

namespace weft::vulkan {

/// Shaders read whole aligned pieces of up to this size.
constexpr uint32_t kPieceBytes = 16;

struct Buffer {
    VkBuffer handle = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    void* mapped = nullptr;
};

enum class Placement : uint8_t { Device, Host };

/// One submission that may be in flight.
struct Batch {
    VkFence fence = VK_NULL_HANDLE;
    VkCommandBuffer commands = VK_NULL_HANDLE;  ///< For work that is done only once.
};

/// Host memory through which copies pass. While the device works on one part, the host works on another.
struct Staging {
    static constexpr uint32_t kParts = 4;
    static constexpr uint32_t kPartBytes = 2U << 20U;

    Buffer buffer;
    uint64_t tickets[kParts] = {};  ///< Of the last copy that used each part.
    uint32_t next = 0;
};

class Device {
  public:
    explicit Device(const weft_allocator& allocator) : allocator(allocator) {}
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

    weft_status open(const weft_host& host, weft_device_info& info, weft_error* error);
    const VkPhysicalDeviceLimits& limits() const { return adapter.properties.limits; }
    bool has_addresses() const { return (adapter.features & WEFT_FEATURE_BUFFER_ADDRESSES) != 0; }

    /// On failure `buffer` is left empty. An empty one may be released.
    weft_status allocate(uint64_t bytes, Placement placement, Buffer& buffer, weft_error* error);
    void release(Buffer& buffer);

    /// Starts recording behind all earlier work, into `commands`, which is allocated if it is null.
    weft_status begin(VkCommandBuffer& commands, VkCommandBufferUsageFlags usage, weft_error* error);
    /// Starts the next batch's own commands, which must be the next to be submitted.
    weft_status begin_once(VkCommandBuffer& commands, weft_error* error);
    /// Makes what they wrote visible to the host, and to whatever else the queue's owner submits.
    weft_status end(VkCommandBuffer commands, weft_error* error) const;
    void barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after) const;

    /// Afterwards `ticket()` stands for these commands. Waits only when `kBatches` are in flight.
    weft_status submit(VkCommandBuffer commands, weft_error* error);
    uint64_t ticket() const { return submitted_; }
    weft_status wait(uint64_t ticket, uint64_t timeout_ns, weft_error* error);
    /// Fails, once, if finished work had its loops cut short.
    weft_status check_loops(weft_error* error) const;

    const weft_allocator allocator;
    Instance instance;
    Adapter adapter = {};
    VkDevice handle = VK_NULL_HANDLE;
    DeviceCalls vk = {};
    VkCommandPool command_pool = VK_NULL_HANDLE;
    VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;  ///< One serves every function.
    VkPipelineLayout pipeline_layout = VK_NULL_HANDLE;
    uint32_t bound_buffers = 0;
    Buffer status;
    Staging staging;

  private:
    static constexpr uint32_t kBatches = 64;

    weft_status connect(const weft_host& host, weft_error* error);
    weft_status adopt(const weft_host& host, weft_error* error);
    weft_status create_layouts(weft_error* error);
    void describe(weft_device_info& info) const;
    weft_status free_next_batch(weft_error* error);

    weft_vulkan_native native_ = {};
    bool owned_ = false;
    uint32_t allocations_ = 0;
    Batch batches_[kBatches];  ///< Ticket t is in place t % kBatches.
    uint64_t submitted_ = 0;
    uint64_t finished_ = 0;
};

inline VkBuffer buffer_of(const weft_memory& memory) { return __builtin_bit_cast(VkBuffer, memory.handle); }
inline weft_memory memory_of(VkBuffer buffer) { return {.handle = __builtin_bit_cast(uint64_t, buffer)}; }

}  // namespace weft::vulkan
