#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/result.h"
#include "weft/weft.h"

namespace weft::tools {

class Stopwatch {
  public:
    Stopwatch();
    double milliseconds() const;

  private:
    int64_t start_ns_;
};

struct Timing {
    std::vector<double> samples_ms;  ///< Of one run, in ascending order.
    uint32_t runs_per_sample = 1;

    double median_ms() const;
};

/// Warms up, then samples for about `seconds`. Runs too short to time alone are timed in batches.
Result<Timing> measure(weft_invocation* invocation, double seconds);

/// The dispatches of the middle one of a few runs. The labels live as long as the invocation.
Result<std::vector<weft_span>> trace(weft_invocation* invocation);
double duration_ms(const weft_span& span);

/// "1.23 ms", "456 us".
std::string describe_duration(double milliseconds);

}  // namespace weft::tools
