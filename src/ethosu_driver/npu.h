// The configurations of Ethos-U, and whether a device can run a stream and has the memory for it.
#pragma once

#include "ethosu/config.h"
#include "weft/weft_ethosu.h"

namespace weft::ethosu {

/// Each that Vela has a name for, in order. Null past the last one.
const NamedConfig* npu_at(uint32_t index);

/// Null for a configuration that Vela has no name for.
const char* npu_name(Config config);

/// Checks the caller's settings, and makes `native.npu` a string that lasts.
weft_status take_native(weft_ethosu_native& native, weft_error* error);

/// WEFT_UNSUPPORTED, with both configurations, unless a device can run what was compiled for `stream`. `native` has
/// been taken, and a `hardware` of zero runs anything.
weft_status check_npu(const weft_ethosu_npu& stream, const weft_ethosu_native& native, const weft_ethosu_npu& hardware,
                      weft_error* error);

/// WEFT_OUT_OF_MEMORY, with both sizes, unless the caller's fast scratch has `bytes`.
weft_status check_fast_scratch(size_t bytes, const weft_ethosu_native& native, weft_error* error);

/// `what` is a noun, such as "the state".
weft_status no_memory(const char* what, size_t bytes, weft_error* error);

}  // namespace weft::ethosu
