#include "compiler/machines/rates.h"

#include <numeric>

namespace weft {

// Fitted by `python -m bench model --fit` to 914 schedules of 72 workloads, timed on two Xeon cores at 2.8 GHz with
// AVX-512. Scalars are cheap because they run beside the vectors.
const Rates kCpuRates = {{
    0.29,    // operations
    1.6,     // divisions
    0.044,   // scalars
    0.13,    // loads
    0.23,    // shuffles
    0.66,    // gathered
    0.13,    // stores
    0.2,     // spills
    0.079,   // stalls
    0.78,    // loops
    4.9,     // joins
    2.9,     // rows
    0.3,     // multiplies
    0.0073,  // far-bytes
    0.011,   // cached-bytes
    0.2,     // memory-bytes
    480,     // tiles
    960,     // dispatches
}};

// Worked out for an H100, and not fitted. A multiprocessor at 1.7 GHz does 128 operations, 16 divisions or 32 accesses
// in a cycle, and 132 of them share 3 TB/s of memory and about twice that of cache.
const Rates kGpuRates = {{
    0.0046,  // operations
    0.037,   // divisions
    0.0046,  // scalars
    0.018,   // loads
    0.018,   // shuffles
    0.15,    // gathered
    0.018,   // stores
    0.018,   // spills
    0,       // stalls: other warps fill them
    0.02,    // loops
    0.2,     // joins
    0,       // rows
    0.0052,  // multiplies
    0,       // far-bytes
    0.022,   // cached-bytes
    0.044,   // memory-bytes
    20,      // tiles
    2500,    // dispatches
}};

void Usage::add(const Usage& other, double times) {
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i] * times;
}

double nanoseconds_of(const Usage& usage, const Rates& rates) {
    return std::inner_product(usage.counts.begin(), usage.counts.end(), rates.counts.begin(), 0.0);
}

}  // namespace weft
