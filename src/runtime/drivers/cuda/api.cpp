#include "runtime/drivers/cuda/api.h"

#include <stddef.h>
#include <string.h>

#include "runtime/core/error.h"
#include "runtime/platform/libraries.h"
#include "runtime/platform/system.h"

namespace weft::cuda {

namespace platform = runtime::platform;

weft_status Api::open(weft_error* error) {
    void* library = platform::open_library(platform::kCudaLibraries, "no NVIDIA driver is installed", error);
    if (library == nullptr) return WEFT_NOT_FOUND;

#define WEFT_SYMBOL(name, symbol, ...) #symbol "\0"
    static constexpr char kSymbols[] = WEFT_EACH_CUDA_CALL(WEFT_SYMBOL);
    const char* symbol = kSymbols;
    const char* missing = nullptr;
    void* calls[sizeof(Api) / sizeof(void*)];
    for (void*& call : calls) {
        call = platform::find_symbol(library, symbol);
        if (call == nullptr && &call < calls + offsetof(Api, encode_map) / sizeof(void*) && missing == nullptr)
            missing = symbol;
        symbol += strlen(symbol) + 1;
    }
    if (missing != nullptr)
        return weft_error_set(error, WEFT_NOT_FOUND, "the NVIDIA driver is too old: it lacks %s", missing);
    *this = __builtin_bit_cast(Api, calls);
    return check(init(0), "start", error) == WEFT_OK ? WEFT_OK : WEFT_NOT_FOUND;
}

weft_status Api::explain(Result result, const char* doing, weft_error* error) const {
    const char* name = nullptr;
    const char* text = nullptr;
    error_name(result, &name);
    error_text(result, &text);
    weft_error_set(error, WEFT_DEVICE_ERROR, "CUDA failed to %s: %s (%s)", doing, text, name);
    if (result == kNotInitialized) runtime::append(error, "; a forked child cannot use CUDA once its parent has");
    if (result == kOutOfMemory) return WEFT_OUT_OF_MEMORY;
    return result == kNoBinaryForGpu || result == kUnsupportedPtxVersion ? WEFT_UNSUPPORTED : WEFT_DEVICE_ERROR;
}

}  // namespace weft::cuda
