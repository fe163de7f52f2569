#pragma once

#include "bundle/spirv_launch.h"
#include "runtime/drivers/vulkan/code.h"

namespace weft::vulkan {

/// An entry's dispatches with their arguments, as a command buffer that each repeated run submits again.
class Recording {
  public:
    explicit Recording(Device& device) : device_(device) {}
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();

    weft_status prepare(const weft_work& work, weft_error* error);
    weft_status execute(weft_error* error) { return device_.submit(commands_, error); }
    weft_status execute_timed(const weft_timing& timing, weft_error* error);

  private:
    /// An array that a step uses through the pool.
    struct Pooled {
        VkBuffer buffer;
        VkBufferCopy into_pool;
        bool written;
    };

    struct Step {
        VkPipeline pipeline;
        VkDescriptorSet set;
        uint32_t pushed[bundle::spirv::kPushWords];
        uint32_t first_pooled;  ///< In `pooled_`.
        uint32_t pooled_count;
    };

    weft_status reserve(const weft_work& work, weft_error* error);
    weft_status plan_pool(const weft_work& work, weft_error* error);
    weft_status bind(const weft_function_info& function, const weft_dispatch& dispatch, const Code& code, Step& step,
                     weft_error* error);
    void describe(VkDescriptorSet set, uint32_t binding, const VkDescriptorBufferInfo& range) const;
    uint64_t spilled_bytes(const weft_function_info& function, const Bindings& bindings) const;
    void copy_pooled(VkCommandBuffer commands, const Step& step, bool back) const;
    void record(VkCommandBuffer commands, const Step& step) const;
    weft_status run_between_timestamps(const weft_timing& timing, VkQueryPool pool, uint32_t count, weft_error* error);

    Device& device_;
    runtime::Array<Step> steps_;
    VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
    VkCommandBuffer commands_ = VK_NULL_HANDLE;
    Buffer spilled_;  ///< The launch words that push constants cannot hold.
    uint64_t spilled_used_ = 0;
    runtime::Array<Pooled> pooled_;
    Buffer pool_;  ///< The steps take turns with it.
};

}  // namespace weft::vulkan
