#include "runtime/core/memory.h"
#include "weft/weft_driver.h"

// clang-format off
#define WEFT_EACH_FUNCTION(X) \
    X(get_version) X(get_proc_address) X(status_name) X(type_name) X(type_size) X(format_name) X(feature_name) \
    X(instance_create) X(instance_retain) X(instance_release) X(instance_get_driver_name) \
    X(instance_count_devices) X(bundle_create) X(bundle_retain) X(bundle_release) X(bundle_find_entry) \
    X(bundle_find_parameter) X(bundle_get_info) X(bundle_get_entry) X(bundle_get_parameter) \
    X(bundle_get_dimension) X(bundle_get_variant) X(bundle_get_module) X(bundle_get_function) \
    X(bundle_infer_shapes) X(device_open) X(device_retain) X(device_release) X(device_destroy) X(device_get_info) \
    X(device_finish) X(fence_create) X(fence_retain) X(fence_release) X(fence_wait) X(buffer_create) \
    X(buffer_wrap) X(buffer_retain) X(buffer_release) X(buffer_destroy) X(buffer_get_info) X(view_create) \
    X(view_allocate) X(view_crop) X(view_slice) X(view_retain) X(view_release) X(view_get_info) X(view_get_buffer) \
    X(view_write) X(view_read) X(view_copy) X(program_create) X(program_retain) X(program_release) \
    X(invocation_create) X(invocation_retain) X(invocation_release) X(invocation_set_view) \
    X(invocation_set_scalar) X(invocation_set_scratch) X(invocation_plan) X(invocation_run) X(invocation_time) \
    X(invocation_trace) X(error_set) X(copy_for_each_run) X(get_nanoseconds) \
    X(bundle_infer_regions) X(invocation_set_regions) X(invocation_set_interrupt) X(bundle_set_weights) \
    X(program_open) X(program_get_device) X(program_get_bundle) X(invocation_call) X(invocation_reset)
// clang-format on

weft_proc weft_get_proc_address(const char* name) {
    // Two lists in step, because one string of names needs no relocations.
#define WEFT_NAME(function) "weft_" #function "\0"
#define WEFT_ADDRESS(function) reinterpret_cast<weft_proc>(weft_##function),
    const char* known = WEFT_EACH_FUNCTION(WEFT_NAME);
    const weft_proc addresses[] = {WEFT_EACH_FUNCTION(WEFT_ADDRESS)};
    if (name == nullptr) return nullptr;
    for (const weft_proc address : addresses) {
        if (weft::runtime::same_text(known, name)) return address;
        known += strlen(known) + 1;
    }
    return nullptr;
}
