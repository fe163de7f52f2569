// The one check of a command stream, which `weft import` and the driver both make.
#pragma once

#include "bundle/ethosu_launch.h"
#include "ethosu/config.h"
#include "weft/weft_driver.h"

namespace weft::ethosu {

using RegionBytes = uint32_t[bundle::ethosu_region::kCount];

/// Follows bare commands. Refuses, with WEFT_INVALID_BUNDLE, one that is malformed, that reaches outside `limits` or
/// that writes the constants. `used` gets the end of the last byte that the stream touches in each region of a bundle.
weft_status check_stream(Config config, const uint8_t* commands, size_t size, const RegionBytes& limits,
                         RegionBytes& used, weft_error* error, uint32_t persistent_bytes = 0);

/// Such as "the fast scratch".
const char* region_name(uint32_t region);

}  // namespace weft::ethosu
