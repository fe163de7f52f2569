#include "compiler/machines/rates.h"

#include <cmath>

namespace weft {

// Fitted by `python -m bench model --fit` to 914 schedules of 72 workloads, timed on two Xeon cores at 2.8 GHz with
// AVX-512. Scalars are cheap because they run beside the vectors.
const Rates kCpuRates = {{{
    0.29,    // operations
    1.6,     // divisions
    0,       // conversions
    0.044,   // scalars
    0.13,    // loads
    0.23,    // shuffles
    0.66,    // gathered
    0.13,    // stores
    0.2,     // spills
    0.079,   // stalls
    0,       // waits
    0.78,    // loops
    4.9,     // joins
    0,       // fetches
    2.9,     // rows
    0.3,     // multiplies
    0.0073,  // far-bytes
    0.011,   // cached-bytes
    0.2,     // memory-bytes
    480,     // tiles
    960,     // dispatches
}}};

// Fitted likewise to 732 schedules of 60 workloads, timed on an H200.
const Rates kGpuRates = {{{
                             0.0064,  // operations
                             0.049,   // divisions
                             0.012,   // conversions
                             0,       // scalars
                             0.0072,  // loads
                             0,       // shuffles
                             0.006,   // gathered
                             0.089,   // stores
                             0.018,   // spills
                             0.97,    // stalls
                             220,     // waits
                             0.0093,  // loops
                             0.14,    // joins
                             0.0052,  // fetches
                             0,       // rows
                             0.005,   // multiplies
                             0,       // far-bytes
                             0.017,   // cached-bytes
                             0.031,   // memory-bytes
                             23,      // tiles
                             4000,    // dispatches
                         }},
                         2};

void Usage::add(const Usage& other, double times) {
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i] * times;
}

double nanoseconds_of(const Usage& usage, const Rates& rates) {
    std::array<double, kUnitNames.size()> times = {};
    for (size_t i = 0; i < static_cast<size_t>(Resource::Dispatches); ++i)
        times.at(static_cast<size_t>(kResources.at(i).unit)) += usage.counts.at(i) * rates.nanoseconds.counts.at(i);
    double total = 0;
    for (const double time : times) total += std::pow(time, rates.overlap);
    return std::pow(total, 1 / rates.overlap);
}

}  // namespace weft
