#pragma once

#include <string>
#include <vector>

#include "job/job.h"

namespace weft::tools {

/// Runs bundles of one entry on one device and one set of arrays, and holds their results against the first one's.
class Track {
  public:
    /// With `rounds_floats`, an integer result may have been rounded from a float, and so may be off by one.
    static Result<Track> open(const Job& job, Placed placed, double tolerance, bool rounds_floats);

    const Placed& placed() const { return placed_; }
    weft_invocation* first() const { return placed_.invocation.get(); }

    /// Several threads may load at once.
    Result<Invocation> load(const std::vector<uint8_t>& bytes) const;

    /// Runs it from the arguments as given.
    Result<std::vector<arrays::Array>> results_of(weft_invocation* invocation) const;
    /// Touches no device.
    Status check(const std::vector<arrays::Array>& results) const;

  private:
    Track(const Job& job, Placed placed) : job_(&job), placed_(std::move(placed)) {}

    const Job* job_;
    Placed placed_;
    double tolerance_ = -1;
    bool rounds_floats_ = false;
    std::vector<arrays::Array> reference_;
};

/// The lower quartile of a short measurement, which other work on the machine disturbs less than the median.
Result<double> time_briefly(weft_invocation* invocation);

struct Duel {
    double holder_ms = 0;
    double challenger_ms = 0;
    bool is_won = false;  ///< The challenger was clearly the faster, nearly every time.
};

/// Times the two in turn, so that a change in the machine's load or clock falls on both.
Result<Duel> duel(weft_invocation* holder, weft_invocation* challenger, int rounds);

}  // namespace weft::tools
