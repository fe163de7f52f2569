#include "runtime/drivers/webgpu/api.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

namespace weft::webgpu {
namespace {

// One string of names, in the order of the members, takes far less room than a table of pointers.
#define WEFT_WEBGPU_NAME(name) "wgpu" #name "\0"
constexpr char kNames[] = WEFT_WEBGPU_CALLS(WEFT_WEBGPU_NAME) WEFT_WGPU_NATIVE_CALLS(WEFT_WEBGPU_NAME);
#undef WEFT_WEBGPU_NAME

void* open_library(const char* path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE); }

weft_status find_library(void*& library, weft_error* error) {
    const char* chosen = getenv("WEFT_WEBGPU_LIBRARY");
    if (chosen != nullptr && chosen[0] != '\0') {
        library = open_library(chosen);
        if (library != nullptr) return WEFT_OK;
        return weft_error_set(error, WEFT_NOT_FOUND, "cannot load WEFT_WEBGPU_LIBRARY: %s", dlerror());
    }
    const char* const candidates[] = {"libwgpu_native.so", "libwebgpu_dawn.so"};
    for (const char* path : candidates) {
        library = open_library(path);
        if (library != nullptr) return WEFT_OK;
    }
    return weft_error_set(error, WEFT_NOT_FOUND,
                          "found neither libwgpu_native.so nor libwebgpu_dawn.so; set WEFT_WEBGPU_LIBRARY to one");
}

}  // namespace

weft_status load_api(Api& api, void* library, weft_error* error) {
    if (library == nullptr) {
        WEFT_RETURN_IF_FAILED(find_library(library, error));
    }
    // Earlier versions export the same names for other structs.
    if (dlsym(library, "wgpuGetInstanceLimits") == nullptr) {
        return weft_error_set(error, WEFT_NOT_FOUND,
                              "the WebGPU library predates the stable webgpu.h; use wgpu-native 29 or later, or Dawn");
    }
    size_t offset = 0;
    for (const char* name = kNames; name[0] != '\0'; name += strlen(name) + 1, offset += sizeof(void*)) {
        void* function = dlsym(library, name);
        if (function == nullptr && offset < offsetof(Api, DevicePoll)) {
            return weft_error_set(error, WEFT_NOT_FOUND, "the WebGPU library lacks %s", name);
        }
        memcpy(reinterpret_cast<char*>(&api) + offset, static_cast<const void*>(&function), sizeof function);
    }
    api.library = library;
    return WEFT_OK;
}

}  // namespace weft::webgpu
