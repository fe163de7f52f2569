#pragma once

#include "bundle/cpu_launch.h"
#include "runtime/core/memory.h"
#include "weft/weft_driver.h"

namespace weft::cpu {

/// A variant's modules: where they were linked, or else in memory that was never executable while it was writable.
class Image {
  public:
    Image() = default;
    Image(const Image&) = delete;
    Image& operator=(const Image&) = delete;
    ~Image();

    weft_status map(const weft_allocator& allocator, const weft_code& code, weft_error* error);
    bundle::CpuFunction function(uint32_t index) const { return functions_[index]; }

  private:
    char* pages_ = nullptr;  ///< Null if they are linked.
    size_t bytes_ = 0;
    runtime::Array<bundle::CpuFunction> functions_;
};

}  // namespace weft::cpu
