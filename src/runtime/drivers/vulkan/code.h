#pragma once

#include "runtime/drivers/vulkan/shader.h"

namespace weft::vulkan {

/// A variant's pipelines: one for each function and each size of its dynamic shared arrays, made when first needed.
class Code {
  public:
    Code(Device& device, const weft_code& code) : device_(device), code_(code) {}
    Code(const Code&) = delete;
    Code& operator=(const Code&) = delete;
    ~Code();

    /// Holds the functions against the calling convention and the device's bindings, and uploads their tables.
    weft_status load(weft_error* error);
    VkBuffer tables_of(uint32_t function) const { return tables_[function].handle; }
    const Bindings& bindings_of(uint32_t function) const { return shaders_[function].bindings(); }
    weft_status pipeline_for(const weft_dispatch& dispatch, VkPipeline& pipeline, weft_error* error);

  private:
    struct Pipeline {
        Pipeline* next;
        uint32_t function;
        runtime::Array<uint32_t> shared_bytes;
        VkPipeline handle;
    };

    weft_status upload_tables(const weft_function_info& function, Buffer& tables, weft_error* error);
    weft_status compile(Pipeline& pipeline, weft_error* error) const;

    Device& device_;
    const weft_code& code_;
    runtime::Array<Shader> shaders_;
    runtime::Array<Buffer> tables_;
    Pipeline* pipelines_ = nullptr;
};

}  // namespace weft::vulkan
