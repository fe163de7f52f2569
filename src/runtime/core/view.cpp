#include "runtime/core/buffer.h"
#include "runtime/core/plan.h"

using namespace weft::runtime;

namespace {

int64_t magnitude(int64_t value) { return value < 0 ? -value : value; }

weft_status read_shape(weft_type type, uint32_t rank, const int64_t* extents, Placement& placement, weft_error* error) {
    if (weft_type_size(type) == 0) return weft_error_set(error, WEFT_INVALID_ARGUMENT, "%u is no element type", type);
    if (rank > WEFT_MAX_RANK)
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "a view has up to 8 axes, not %u", rank);
    if (rank != 0 && extents == nullptr)
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "a view needs its extents");
    placement.type = type;
    placement.rank = rank;
    for (uint32_t axis = 0; axis < rank; ++axis) {
        placement.extents[axis] = extents[axis];
        if (extents[axis] < 0) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "axis %u has the negative extent %lld", axis,
                                  Long{extents[axis]});
        }
    }
    placement = placement.packed();
    return WEFT_OK;
}

/// Gives the strides that can never matter the values that a packed array would have, so that more layouts fit.
void normalise(Placement& placement) {
    if (placement.packed_bytes() == 0) {
        placement = placement.packed();
        return;
    }
    int64_t implied = 1;
    for (uint32_t axis = placement.rank; axis-- > 0;) {
        if (placement.extents[axis] == 1) placement.strides[axis] = implied;
        implied = magnitude(placement.strides[axis]) * placement.extents[axis];
    }
}

weft_status make_view(weft_buffer& buffer, Placement placement, weft_view** result, weft_error* error) {
    const Span span = placement.span();
    if (span.begin < 0 || static_cast<uint64_t>(span.end) > buffer.bytes) {
        weft_error_set(error, WEFT_INVALID_ARGUMENT, "a view of ");
        append_shape(error, placement.type, placement.rank, placement.extents);
        append(error, " spans bytes %lld..%lld, but its buffer has %llu", Long{span.begin}, Long{span.end},
               ULong{buffer.bytes});
        return labelled(WEFT_INVALID_ARGUMENT, "buffer", buffer.label.get(), error);
    }
    Pin pin;
    WEFT_RETURN_IF_FAILED(pin.take(buffer, error));
    auto* view = make<weft_view>(buffer.device->allocator());
    if (view == nullptr) return out_of_memory(error);
    normalise(placement);
    view->buffer = retain(&buffer);
    view->placement = placement;
    view->span = span;
    *result = view;
    return WEFT_OK;
}

weft_status crop(Placement& placement, uint32_t axis, int64_t start, int64_t extent, int64_t step, weft_error* error) {
    if (axis >= placement.rank) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "there is no axis %u in a view of rank %u", axis,
                              placement.rank);
    }
    const int64_t whole = placement.extents[axis];
    const int64_t last = saturating_add(start, saturating_multiply(max<int64_t>(extent, 1) - 1, step));
    if (extent < 0 || min(start, last) < 0 || max(start, last) > (extent == 0 ? whole : whole - 1)) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                              "cannot take %lld from %lld in steps of %lld: axis %u has extent %lld", Long{extent},
                              Long{start}, Long{step}, axis, Long{whole});
    }
    placement.extents[axis] = extent;
    if (placement.packed_bytes() == 0) return WEFT_OK;
    placement.offset += start * placement.strides[axis] * weft_type_size(placement.type);
    if (extent > 1) placement.strides[axis] *= step;
    return WEFT_OK;
}

}  // namespace

namespace weft::runtime {

Placement Placement::packed(int64_t new_offset) const {
    Placement result = *this;
    result.offset = new_offset;
    int64_t stride = 1;
    for (uint32_t axis = rank; axis-- > 0;) {
        result.strides[axis] = stride;
        stride = saturating_multiply(stride, extents[axis]);
    }
    return result;
}

int64_t Placement::packed_bytes() const {
    int64_t bytes = weft_type_size(type);
    for (uint32_t axis = 0; axis < rank; ++axis) bytes = saturating_multiply(bytes, extents[axis]);
    return bytes;
}

Span Placement::span() const {
    const int64_t size = weft_type_size(type);
    Span result = {offset, saturating_add(offset, size)};
    for (uint32_t axis = 0; axis < rank; ++axis) {
        if (extents[axis] == 0) return {};
        const int64_t reach = saturating_multiply(saturating_multiply(extents[axis] - 1, strides[axis]), size);
        int64_t& bound = reach < 0 ? result.begin : result.end;
        bound = saturating_add(bound, reach);
    }
    return result;
}

bool Placement::may_repeat_elements() const {
    if (packed_bytes() == 0) return false;
    // Each axis must step over all that the finer ones reach.
    for (uint32_t axis = 0; axis < rank; ++axis) {
        const int64_t stride = magnitude(strides[axis]);
        int64_t reach = 0;
        for (uint32_t other = 0; other < rank; ++other) {
            const int64_t other_stride = magnitude(strides[other]);
            if (other != axis && other_stride <= stride) reach += (extents[other] - 1) * other_stride;
        }
        if (extents[axis] > 1 && stride <= reach) return true;
    }
    return false;
}

weft_status check_writable(const weft_view& view, const char* what, weft_error* error) {
    const bool is_read_only = (view.buffer->flags & WEFT_BUFFER_READ_ONLY) != 0;
    if (!is_read_only && !view.placement.may_repeat_elements()) return WEFT_OK;
    weft_error_set(error, WEFT_INVALID_ARGUMENT, "cannot write '%s': %s", what,
                   is_read_only ? "its buffer is read-only" : "its strides make it overlap itself");
    return labelled(WEFT_INVALID_ARGUMENT, "buffer", view.buffer->label.get(), error);
}

}  // namespace weft::runtime

weft_status weft_view_create(weft_buffer* buffer, const weft_view_desc* given, weft_view** result, weft_error* error) {
    if (!clear(result) || buffer == nullptr || given == nullptr) return null_argument(__func__, error);
    const weft_view_desc desc = read_sized(given);
    Placement placement;
    WEFT_RETURN_IF_FAILED(read_shape(desc.type, desc.rank, desc.extents, placement, error));
    if (desc.offset % weft_type_size(desc.type) != 0) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the offset %llu is no multiple of the size of %s",
                              ULong{desc.offset}, weft_type_name(desc.type));
    }
    placement.offset = static_cast<int64_t>(min(desc.offset, kMaxBytes));
    for (uint32_t axis = 0; desc.strides != nullptr && axis < desc.rank; ++axis)
        placement.strides[axis] = desc.strides[axis];
    return make_view(*buffer, placement, result, error);
}

weft_status weft_view_allocate(weft_device* device, weft_type type, uint32_t rank, const int64_t* extents,
                               weft_view** result, weft_error* error) {
    if (!clear(result) || device == nullptr) return null_argument(__func__, error);
    Placement placement;
    WEFT_RETURN_IF_FAILED(read_shape(type, rank, extents, placement, error));
    const weft_buffer_desc desc = {.size = sizeof desc, .bytes = static_cast<uint64_t>(placement.packed_bytes())};
    weft_buffer* buffer = nullptr;
    WEFT_RETURN_IF_FAILED(weft_buffer_create(device, &desc, &buffer, error));
    const weft_status status = make_view(*buffer, placement, result, error);
    weft_buffer_release(buffer);
    return status;
}

weft_status weft_view_crop(weft_view* view, uint32_t axis, int64_t start, int64_t extent, int64_t step,
                           weft_view** result, weft_error* error) {
    if (!clear(result) || view == nullptr) return null_argument(__func__, error);
    Placement placement = view->placement;
    WEFT_RETURN_IF_FAILED(crop(placement, axis, start, extent, step, error));
    return make_view(*view->buffer, placement, result, error);
}

weft_status weft_view_slice(weft_view* view, uint32_t axis, int64_t index, weft_view** result, weft_error* error) {
    if (!clear(result) || view == nullptr) return null_argument(__func__, error);
    Placement placement = view->placement;
    WEFT_RETURN_IF_FAILED(crop(placement, axis, index, 1, 1, error));
    for (--placement.rank; axis < placement.rank; ++axis) {
        placement.extents[axis] = placement.extents[axis + 1];
        placement.strides[axis] = placement.strides[axis + 1];
    }
    return make_view(*view->buffer, placement, result, error);
}

void weft_view_retain(weft_view* view) { retain(view); }

void weft_view_release(weft_view* view) {
    if (!drop(view)) return;
    weft_buffer* buffer = view->buffer;
    destroy(buffer->device->allocator(), view);
    weft_buffer_release(buffer);
}

void weft_view_get_info(const weft_view* view, weft_view_desc* info) {
    if (view == nullptr) return;
    const Placement& placement = view->placement;
    write_sized(info, {.type = placement.type,
                       .rank = placement.rank,
                       .offset = static_cast<uint64_t>(placement.offset),
                       .extents = placement.extents,
                       .strides = placement.strides});
}

weft_buffer* weft_view_get_buffer(const weft_view* view) { return view == nullptr ? nullptr : view->buffer; }
