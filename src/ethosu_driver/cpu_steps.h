// The steps of a mixed variant that run on the CPU. They are passed to the instance's own `cpu` driver.
#pragma once

#include "runtime/core/memory.h"
#include "weft/weft_driver.h"

namespace weft::ethosu {

/// The processor beside an NPU.
class Cpu {
  public:
    /// Adds the processor's features to `info`. One that is absent is no failure: it only refuses all code.
    weft_status open(const weft_host& host, weft_device_info& info, weft_error* error);
    void close() const;

  private:
    friend class CpuSteps;

    weft_host host_ = {};
    const weft_driver* driver_ = nullptr;  ///< Null unless it is open.
    void* state_ = nullptr;
};

/// One variant's machine code.
class CpuSteps {
  public:
    /// Does nothing for a variant that has none.
    weft_status load(const Cpu& cpu, const weft_code& code, weft_error* error);
    void unload(const Cpu& cpu) const;

    /// Whether each of the dispatch's offsets lies in its buffer.
    bool suits(const weft_dispatch& dispatch) const;
    weft_status execute(const Cpu& cpu, const weft_work& work, weft_dispatch dispatch, weft_error* error) const;

  private:
    const int64_t* offsets_of(const weft_dispatch& dispatch) const;

    weft_code code_ = {};
    void* loaded_ = nullptr;
    bool is_loaded_ = false;
    runtime::Array<weft_binding> bindings_;  ///< These two have room for the buffers of any one dispatch.
    runtime::Array<void*> pointers_;
};

}  // namespace weft::ethosu
