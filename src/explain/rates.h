// What a device can do at best, measured with two small programs through the same compiler and runtime.
#pragma once

#include <map>

#include "job/runtime.h"

namespace weft::tools {

class Rates {
  public:
    Rates(weft_instance* instance, const Device& device) : instance_(instance), device_(device) {}

    /// Bytes read and written in a millisecond, by a copy of about this many in all. So caches and the cost of
    /// starting a dispatch count as they do for any other of its size.
    Result<double> copy_rate(double bytes);

    /// `f32` operations in a millisecond, a multiply-add being two.
    Result<double> peak_rate();

  private:
    Result<double> time(const char* source, int64_t elements);

    weft_instance* instance_;
    const Device& device_;
    std::map<int64_t, double> copy_rates_;  ///< By elements.
};

}  // namespace weft::tools
