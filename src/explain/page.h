#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/outline.h"
#include "job/dispatch_times.h"

namespace weft::tools {

struct Measured {
    DispatchTime time;
    double copy_rate = 0;  ///< Bytes in a millisecond.
    double memory_floor_ms = 0;
    double arithmetic_floor_ms = 0;

    double floor_ms() const { return std::max(memory_floor_ms, arithmetic_floor_ms); }
};

struct Explanation {
    std::string entry;
    std::string device;
    ShapeProfile shape;
    const Sources* sources = nullptr;
    Outline outline;
    std::vector<Measured> dispatches;  ///< One for each of the outline's.
    double run_ms = 0;
    double peak_rate = 0;  ///< Operations in a millisecond.
    double scratch_bytes = 0;
    double compute_units = 1;  ///< Of the device.
    bool is_gpu = false;
};

/// One HTML page that loads nothing else and runs no script.
std::string write_page(const Explanation& explanation);

}  // namespace weft::tools
