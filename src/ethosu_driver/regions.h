// All the regions of a model by number: those of a bundle, and after them ExecuTorch's persistent one.
#pragma once

#include "weft/weft_ethosu.h"

namespace weft::ethosu {

constexpr uint32_t kPersistentRegion = WEFT_ETHOSU_REGIONS, kAllRegions = kPersistentRegion + 1;

/// `Model` is a `weft_ethosu_model`, constant or not.
template <typename Model>
auto& region_start(Model& model, uint32_t region) {
    return region == kPersistentRegion ? model.persistent : model.regions[region];
}

inline size_t region_size(const weft_ethosu_model& model, uint32_t region) {
    return region == kPersistentRegion ? model.persistent_bytes : model.region_bytes[region];
}

}  // namespace weft::ethosu
