// Where a program's kernels find the bundle's constants.
#pragma once

#include "runtime/core/buffer.h"
#include "runtime/core/bundle.h"

namespace weft::runtime {

/// A device's copies of the constants in some weights. All its programs with those weights share them.
struct UploadedWeights {
    UploadedWeights* next = nullptr;
    uint32_t programs = 0;
    uint64_t bytes = 0;
    uint8_t start[sizeof(record::Weights::start)] = {};
    Array<weft_view*> constants;  ///< Null until a variant needs one.
};

class Constants {
  public:
    /// Makes the variant's constants ready. A device that can read them in place gets no copy.
    weft_status place(weft_device& device, const weft_bundle& bundle, const record::Variant& variant,
                      weft_error* error);
    void release(weft_device& device);

    weft_binding binding(const weft_bundle& bundle, uint32_t index) const;

  private:
    weft_status upload(weft_device& device, const weft_bundle& bundle, const record::Variant& variant,
                       weft_error* error);

    weft_memory in_place_ = {};
    UploadedWeights* uploaded_ = nullptr;
};

}  // namespace weft::runtime
