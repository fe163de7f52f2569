#pragma once

#include <string>
#include <vector>

#include "job/job.h"
#include "tune/progress.h"

namespace weft::tools {

struct Tuned {
    std::string schedule;              ///< An exact block.
    std::vector<std::string> changes;  ///< From the starting schedule. With none, that is the result.
    double start_ms = 0;               ///< Both are from one last measurement, side by side.
    double best_ms = 0;
    size_t measured = 0;
    size_t differing = 0;  ///< Candidates left out because of their results.
};

/// A local search from the schedule that `placed` runs. Each round compiles a batch of neighbours, checks and times
/// them, and moves to the fastest if that wins a second measurement.
Result<Tuned> search_schedules(const Job& job, Placed placed, const Options& options, Progress& progress);

}  // namespace weft::tools
