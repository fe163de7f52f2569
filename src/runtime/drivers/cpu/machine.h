// What this process may use of its processor.
#pragma once

#include "runtime/platform/processor.h"
#include "weft/weft.h"

namespace weft::cpu {

#ifdef WEFT_X86_64
constexpr weft_format kNativeFormat = WEFT_FORMAT_X86_64;
#else
constexpr weft_format kNativeFormat = WEFT_FORMAT_AARCH64;
#endif

constexpr uint32_t kMaxThreads = 1024;
constexpr size_t kModelNameBytes = 49;

/// What the processor and the kernel support, up to WEFT_CPU_LEVEL.
weft_status detect_features(weft_features& features, weft_error* error);

/// WEFT_THREADS, or else as many as the system lets this process run at once.
weft_status count_threads(uint32_t& threads, weft_error* error);

/// May use `storage`.
const char* model_name(char (&storage)[kModelNameBytes]);

}  // namespace weft::cpu
