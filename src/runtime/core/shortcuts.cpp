// From a bundle's bytes to a result in host memory, in few calls.
#include "runtime/core/invocation.h"

using namespace weft::runtime;

namespace {

/// Saturates. A shape that is not valid is refused when its view is made.
uint64_t packed_bytes(const weft_shape& shape) {
    int64_t bytes = weft_type_size(shape.type);
    for (uint32_t axis = 0; axis < min<uint32_t>(shape.rank, WEFT_MAX_RANK); ++axis)
        bytes = saturating_multiply(bytes, max<int64_t>(shape.extents[axis], 0));
    return static_cast<uint64_t>(bytes);
}

/// A view of the array itself, if the device can reach it. Otherwise one that is yet to be filled.
weft_status view_for(weft_device& device, const weft_shape& shape, const void* array, weft_view** view,
                     weft_error* error) {
    if (!device.has(WEFT_DEVICE_HOST_MEMORY))
        return weft_view_allocate(&device, shape.type, shape.rank, shape.extents, view, error);
    const weft_buffer_desc memory = {
        .size = sizeof memory, .bytes = packed_bytes(shape), .pointer = const_cast<void*>(array)};
    weft_buffer* buffer = nullptr;
    WEFT_RETURN_IF_FAILED(weft_buffer_wrap(&device, &memory, &buffer, error));
    const weft_view_desc desc = {.size = sizeof desc, .type = shape.type, .rank = shape.rank, .extents = shape.extents};
    const weft_status status = weft_view_create(buffer, &desc, view, error);
    weft_buffer_release(buffer);
    return status;
}

weft_status set_argument(weft_invocation& invocation, uint32_t parameter, const weft_shape& shape, const void* array,
                         weft_error* error) {
    if (invocation.call.arguments[parameter].role == WEFT_SCALAR)
        return weft_invocation_set_scalar(&invocation, parameter, shape.type, shape.value, error);
    if (array == nullptr && packed_bytes(shape) != 0)
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' is NULL", invocation.call.name(parameter));
    weft_view* view = nullptr;
    WEFT_RETURN_IF_FAILED(view_for(invocation.device, shape, array, &view, error));
    const weft_status status = weft_invocation_set_view(&invocation, parameter, view, error);
    weft_view_release(view);
    return status;
}

weft_status call_on_host(weft_invocation& invocation, const weft_shape* shapes, const void* const* arrays,
                         weft_error* error) {
    const auto count = static_cast<uint32_t>(invocation.slots.size());
    for (uint32_t i = 0; i < count; ++i)
        WEFT_RETURN_IF_FAILED(set_argument(invocation, i, shapes[i], arrays[i], error));
    if (invocation.device.has(WEFT_DEVICE_HOST_MEMORY)) return weft_invocation_run(&invocation, nullptr, error);

    // Outputs go there too, because a kernel keeps what it does not store.
    for (uint32_t i = 0; i < count; ++i) {
        if (weft_view* view = invocation.slots[i].view)
            WEFT_RETURN_IF_FAILED(weft_view_write(view, arrays[i], packed_bytes(shapes[i]), error));
    }
    WEFT_RETURN_IF_FAILED(weft_invocation_run(&invocation, nullptr, error));
    for (uint32_t i = 0; i < count; ++i) {
        weft_view* view = invocation.slots[i].view;
        if (view == nullptr || invocation.call.arguments[i].role == WEFT_INPUT) continue;
        WEFT_RETURN_IF_FAILED(weft_view_read(view, const_cast<void*>(arrays[i]), packed_bytes(shapes[i]), error));
    }
    return weft_device_finish(&invocation.device, error);
}

}  // namespace

weft_status weft_program_open(const char* device_name, const void* bytes, size_t byte_count, uint32_t flags,
                              weft_program** result, weft_error* error) {
    if (!clear(result) || device_name == nullptr) return null_argument(__func__, error);
    weft_instance* instance = nullptr;
    weft_bundle* bundle = nullptr;
    weft_device* device = nullptr;
    weft_status status = weft_instance_create(nullptr, &instance, error);
    if (status == WEFT_OK) status = weft_bundle_create(instance, bytes, byte_count, flags, &bundle, error);
    const weft_device_desc desc = {.size = sizeof desc, .name = device_name, .bundle = bundle};
    if (status == WEFT_OK) status = weft_device_open(instance, &desc, &device, error);
    if (status == WEFT_OK) status = weft_program_create(device, bundle, nullptr, result, error);
    weft_device_release(device);
    weft_bundle_release(bundle);
    weft_instance_release(instance);
    return status;
}

weft_device* weft_program_get_device(const weft_program* program) {
    return program != nullptr ? program->device : nullptr;
}

weft_bundle* weft_program_get_bundle(const weft_program* program) {
    return program != nullptr ? program->bundle : nullptr;
}

weft_status weft_invocation_call(weft_invocation* invocation, const int64_t* dimensions, weft_shape* shapes,
                                 const void* const* arrays, weft_error* error) {
    if (invocation == nullptr || (invocation->slots.size() != 0 && (shapes == nullptr || arrays == nullptr)))
        return null_argument(__func__, error);
    if (dimensions != nullptr) {
        uint32_t entry = 0;
        while (&invocation->reader.entries[entry] != &invocation->entry) ++entry;
        WEFT_RETURN_IF_FAILED(weft_bundle_infer_shapes(invocation->program->bundle, entry, dimensions, shapes, error));
    }
    const weft_status status = call_on_host(*invocation, shapes, arrays, error);
    for (uint32_t i = 0; i < invocation->slots.size(); ++i) {
        if (invocation->slots[i].view != nullptr) weft_invocation_set_view(invocation, i, nullptr, nullptr);
    }
    return status;
}
