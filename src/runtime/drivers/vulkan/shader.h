// A function's SPIR-V, fitted to one device. A bundle serves many devices, so this is left to the driver.
#pragma once

#include "runtime/drivers/vulkan/device.h"

namespace weft::vulkan {

inline uint32_t table_bytes(const weft_function_info& function) {
    return function.driver_data_bytes - function.buffer_count;
}

inline uint32_t buffers_with_tables(const weft_function_info& function) {
    return function.buffer_count + (table_bytes(function) != 0 ? 1 : 0);
}

/// How a function's buffers reach it. Those that the device has no bindings for share one, which holds their copies.
struct Bindings {
    uint32_t bound = 0;  ///< The buffers from this one on go by address.
    uint32_t first_pooled = 0;
    uint32_t pooled = 0;

    bool is_pooled(uint32_t buffer) const { return buffer >= first_pooled && buffer - first_pooled < pooled; }
    /// Returns the buffer's binding in the descriptor set.
    uint32_t of(uint32_t buffer) const;
};

class Shader {
  public:
    /// Returns false unless the module is a whole number of instructions, with the function as an entry point.
    bool read(const weft_function_info& function, const weft_module_info& module, uint32_t device_bindings);
    /// Copies the module with this device's bindings and rounding modes. Returns false when there is no memory.
    bool fit(const Device& device, runtime::Array<uint32_t>& words) const;
    /// Asks for the subgroups that the code assumes. `stage` may come to point at `size`.
    void ask_for_subgroups(const Adapter& adapter, VkPipelineShaderStageCreateInfo& stage,
                           VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT& size) const;
    const Bindings& bindings() const { return bindings_; }

  private:
    void note(const uint32_t* instruction, uint32_t length, const char* name);

    const uint32_t* words_ = nullptr;
    size_t word_count_ = 0;
    uint32_t entry_ = 0;  ///< The entry point's id.
    uint32_t threads_along_x_ = 0;
    uint32_t rounded_widths_ = 0;  ///< The sum of the float widths that it rounds to nearest even.
    size_t rounding_at_ = 0;       ///< Where one of those modes starts.
    bool uses_subgroups_ = false;
    bool uses_matrices_ = false;
    bool uses_addresses_ = false;
    Bindings bindings_;
};

}  // namespace weft::vulkan
