#pragma once

#include "runtime/core/constants.h"

namespace weft::runtime {

/// One variant's code on a device.
struct Loaded : Resource {
    weft_allocator allocator = {};
    weft_bundle* bundle = nullptr;  ///< Retained: the driver may read the code until it unloads it.
    Array<weft_module_info> modules;
    Array<weft_function_info> functions;
    weft_code code = {};
    void* state = nullptr;  ///< The driver's.
    Text refusal;           ///< Set, for good, if the driver would not load it.
};

}  // namespace weft::runtime

struct weft_program : weft::runtime::Counted {
    weft_device* device = nullptr;
    weft_bundle* bundle = nullptr;
    weft::runtime::Text label;
    weft::runtime::Lock lock;
    weft::runtime::Array<weft::runtime::Loaded*> variants;  ///< Of the whole bundle; null until first chosen.
    weft::runtime::Constants constants;

    /// Loads a variant unless that has been tried. The result lives as long as the program.
    weft_status load(const weft::bundle::record::Entry& entry, uint32_t variant, const weft::runtime::Loaded*& loaded,
                     weft_error* error);
};
