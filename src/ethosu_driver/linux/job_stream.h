// A model's command stream, changed to suit Linux.
//
// Linux ends a job that faults or hangs just as it ends a good one. But an NPU that has failed runs no further command,
// so each stream ends by copying a few bytes, its receipt. If they have not arrived, the job did not finish.
#pragma once

#include "ethosu_driver/regions.h"
#include "runtime/core/memory.h"
#include "weft/weft_ethosu.h"

namespace weft::ethosu {

/// Regions that no checked stream uses.
constexpr uint32_t kSpillRegion = kAllRegions, kReceiptRegion = kSpillRegion + 1;

/// The contents of `kReceiptRegion`. The halves are a cache line apart.
struct Receipt {
    uint64_t sent[8];
    uint64_t returned[8];
};

/// Returns false when there is no memory. With `spills`, which is not for U85, the stream finds its fast scratch in
/// `kSpillRegion`.
[[nodiscard]] bool write_job_stream(const weft_allocator& allocator, const weft_ethosu_model& model, bool spills,
                                    runtime::Array<uint32_t>& words);

}  // namespace weft::ethosu
