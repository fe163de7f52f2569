// The `inout` arrays in which a model keeps its state from one run to the next.
#include "runtime/core/invocation.h"

using namespace weft::runtime;

namespace {

weft_status allocate_state(weft_invocation& invocation, uint32_t parameter, weft_error* error) {
    const weft::bundle::Reader& reader = invocation.reader;
    const weft_argument& argument = invocation.call.arguments[parameter];
    const Table<record::Extent> shape =
        reader.extents[reader.parameters[invocation.entry.parameters][parameter].extents];
    int64_t extents[WEFT_MAX_RANK] = {};
    for (uint32_t axis = 0; axis < shape.count; ++axis) {
        const record::Step& step = reader.steps[invocation.entry.steps][shape[axis].value];
        if (weft::bundle::PlanOp(step.op) != weft::bundle::PlanOp::Constant) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' has not been given, and its shape is not fixed",
                                  invocation.call.name(parameter));
        }
        extents[axis] = step.value;
    }
    weft_view* view = nullptr;
    WEFT_RETURN_IF_FAILED(weft_view_allocate(&invocation.device, argument.type, shape.count, extents, &view, error));
    const weft_status status = weft_invocation_set_view(&invocation, parameter, view, error);
    invocation.slots[parameter].is_own = status == WEFT_OK;
    weft_view_release(view);
    return status;
}

weft_status fill_with_zeros(weft_view& view, weft_error* error) {
    const auto bytes = static_cast<size_t>(view.placement.packed_bytes());
    Array<uint8_t> zeros;
    if (!zeros.resize(view.buffer->device->allocator(), bytes)) return out_of_memory(error);
    return weft_view_write(&view, zeros.data(), bytes, error);
}

}  // namespace

weft_status weft_invocation_reset(weft_invocation* invocation, weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    for (uint32_t i = 0; i < invocation->slots.size(); ++i) {
        if (invocation->call.arguments[i].role != WEFT_INOUT) continue;
        if (!invocation->slots[i].is_set) WEFT_RETURN_IF_FAILED(allocate_state(*invocation, i, error));
        WEFT_RETURN_IF_FAILED(fill_with_zeros(*invocation->slots[i].view, error));
    }
    return WEFT_OK;
}
