#include "runtime/drivers/webgpu/api.h"

#include <stddef.h>
#include <string.h>

#include "runtime/platform/libraries.h"
#include "runtime/platform/system.h"

namespace weft::webgpu {
namespace {

namespace platform = runtime::platform;

// One string of names, in the order of the members, takes far less room than a table of pointers.
#define WEFT_WEBGPU_NAME(name) "wgpu" #name "\0"
constexpr char kNames[] = WEFT_WEBGPU_CALLS(WEFT_WEBGPU_NAME) WEFT_WGPU_NATIVE_CALLS(WEFT_WEBGPU_NAME);
#undef WEFT_WEBGPU_NAME

weft_status find_library(void*& library, weft_error* error) {
    const platform::Setting chosen("WEFT_WEBGPU_LIBRARY");
    if (chosen.get() != nullptr) {
        library = platform::open_library({chosen.get()}, "cannot load WEFT_WEBGPU_LIBRARY", error);
        return library != nullptr ? WEFT_OK : WEFT_NOT_FOUND;
    }
    library = platform::open_library(platform::kWebGpuLibraries, "", nullptr);
    if (library != nullptr) return WEFT_OK;
    return weft_error_set(error, WEFT_NOT_FOUND, "found neither %s nor %s; set WEFT_WEBGPU_LIBRARY to one",
                          platform::kWebGpuLibraries[0], platform::kWebGpuLibraries[1]);
}

}  // namespace

weft_status load_api(Api& api, void* library, weft_error* error) {
    if (library == nullptr) {
        WEFT_RETURN_IF_FAILED(find_library(library, error));
    }
    // Earlier versions export the same names for other structs.
    if (platform::find_symbol(library, "wgpuGetInstanceLimits") == nullptr) {
        return weft_error_set(error, WEFT_NOT_FOUND,
                              "the WebGPU library predates the stable webgpu.h; use wgpu-native 29 or later, or Dawn");
    }
    size_t offset = 0;
    for (const char* name = kNames; name[0] != '\0'; name += strlen(name) + 1, offset += sizeof(void*)) {
        void* function = platform::find_symbol(library, name);
        if (function == nullptr && offset < offsetof(Api, DevicePoll)) {
            return weft_error_set(error, WEFT_NOT_FOUND, "the WebGPU library lacks %s", name);
        }
        memcpy(reinterpret_cast<char*>(&api) + offset, static_cast<const void*>(&function), sizeof function);
    }
    api.library = library;
    return WEFT_OK;
}

}  // namespace weft::webgpu
