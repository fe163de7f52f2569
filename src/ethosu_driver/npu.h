// The configurations of Ethos-U, and which streams each can run.
#pragma once

#include "ethosu/config.h"
#include "weft/weft_ethosu.h"

namespace weft::ethosu {

/// Each that Vela has a name for, in order. Null past the last one.
const NamedConfig* npu_at(uint32_t index);

/// Null for a configuration that Vela has no name for.
const char* npu_name(Config config);

/// WEFT_UNSUPPORTED, with both configurations, unless `hardware` can run what was compiled for `stream`.
weft_status check_suits(const weft_ethosu_npu& stream, const weft_ethosu_npu& hardware, weft_error* error);

}  // namespace weft::ethosu
