#pragma once

#include "runtime/core/instance.h"
#include "runtime/core/plan.h"

struct weft_bundle : weft::runtime::Counted {
    weft_instance* instance = nullptr;
    struct alignas(weft::bundle::record::kWeightAlignment) Line {
        uint8_t bytes[weft::bundle::record::kWeightAlignment];
    };
    weft::runtime::Array<Line> copy;  ///< Empty when the bytes are borrowed.
    weft::bundle::Reader reader;
    bool is_linked = false;
    void (*release_weights)(void* context) = nullptr;
    void* release_context = nullptr;
};

namespace weft::runtime {

weft_module_info describe(const bundle::Reader& reader, const record::Module& module);
weft_function_info describe(const bundle::Reader& reader, const record::Function& function);

/// Whether the compiler made this entry or parameter, for running regions. No name in a program holds a '/'.
inline bool is_derived(const char* name) {
    while (*name != 0 && *name != '/') ++name;
    return *name != 0;
}

weft_status check_entry_index(const weft_bundle& bundle, uint32_t entry, weft_error* error);

}  // namespace weft::runtime
