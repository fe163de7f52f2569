#pragma once

#include "bundle/spirv_launch.h"
#include "runtime/drivers/vulkan/device.h"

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
    struct Step {
        VkPipeline pipeline;
        VkDescriptorSet set;
        uint32_t pushed[bundle::spirv::kPushWords];
    };

    weft_status reserve(const weft_work& work, weft_error* error);
    weft_status bind(const weft_function_info& function, const weft_dispatch& dispatch, VkBuffer tables, Step& step,
                     weft_error* error);
    void describe(VkDescriptorSet set, uint32_t binding, const VkDescriptorBufferInfo& range) const;
    uint64_t spilled_bytes(const weft_function_info& function) const;
    void record(VkCommandBuffer commands, const Step& step) const;
    weft_status run_between_timestamps(const weft_timing& timing, VkQueryPool pool, uint32_t count, weft_error* error);

    Device& device_;
    runtime::Array<Step> steps_;
    VkDescriptorPool pool_ = VK_NULL_HANDLE;
    VkCommandBuffer commands_ = VK_NULL_HANDLE;
    Buffer spilled_;  ///< The launch words that push constants cannot hold.
    uint64_t spilled_used_ = 0;
};

}  // namespace weft::vulkan
