// Copies between any two views, reduced to the three kinds that a driver knows.
#include "runtime/core/copy.h"

#include "runtime/core/host_copy.h"

using namespace weft::runtime;

namespace {

/// An array in a device's memory, or else at `host`.
struct End {
    const Memory* memory = nullptr;
    void* host = nullptr;
    Placement placement;

    bool needs_driver() const { return kServesGpus && memory != nullptr && memory->device->driver->copy != nullptr; }
    char* base() const { return static_cast<char*>(memory != nullptr ? memory->driver_memory.pointer : host); }
};

template <typename T>
void swap(T& a, T& b) {
    const T kept = a;
    a = b;
    b = kept;
}

/// Reverses and reorders the axes of both, until the strides of `lead` are not negative, and descend.
void order_axes(Placement& lead, Placement& other) {
    const auto reverse = [](Placement& placement, uint32_t axis) {
        placement.offset += (placement.extents[axis] - 1) * placement.strides[axis] * weft_type_size(placement.type);
        placement.strides[axis] = -placement.strides[axis];
    };
    for (uint32_t axis = 0; axis < lead.rank; ++axis) {
        if (lead.strides[axis] < 0) {
            reverse(lead, axis);
            reverse(other, axis);
        }
        for (uint32_t at = axis; at > 0 && lead.strides[at - 1] < lead.strides[at]; --at) {
            swap(lead.strides[at - 1], lead.strides[at]);
            swap(lead.extents[at - 1], lead.extents[at]);
            swap(other.strides[at - 1], other.strides[at]);
            swap(other.extents[at - 1], other.extents[at]);
        }
    }
}

/// Merges the axes that continue each other at both ends, and makes the last one the run if it is contiguous.
weft_copy merge_axes(const Placement& to, const Placement& from) {
    const int64_t size = weft_type_size(to.type);
    weft_copy copy = {.destination = {.offset = static_cast<uint64_t>(to.offset)},
                      .source = {.offset = static_cast<uint64_t>(from.offset)},
                      .run_bytes = static_cast<uint64_t>(size)};
    int64_t* const to_strides = copy.destination.strides;
    int64_t* const from_strides = copy.source.strides;
    for (uint32_t axis = 0; axis < to.rank; ++axis) {
        const int64_t extent = to.extents[axis];
        if (extent == 1) continue;
        const bool continues = copy.rank > 0 && to_strides[copy.rank - 1] == extent * to.strides[axis] * size &&
                               from_strides[copy.rank - 1] == extent * from.strides[axis] * size;
        if (!continues) copy.extents[copy.rank++] = 1;
        copy.extents[copy.rank - 1] *= extent;
        to_strides[copy.rank - 1] = to.strides[axis] * size;
        from_strides[copy.rank - 1] = from.strides[axis] * size;
    }
    if (copy.rank > 0 && to_strides[copy.rank - 1] == size && from_strides[copy.rank - 1] == size) {
        copy.run_bytes *= static_cast<uint64_t>(copy.extents[--copy.rank]);
    }
    return copy;
}

weft_status copy_on_host(End to, End from) {
    if (!kIsBareMetal) order_axes(to.placement, from.placement);  // For the caches' sake.
    const Memory* memory = to.memory != nullptr ? to.memory : from.memory;
    copy_host_runs(merge_axes(to.placement, from.placement), to.base(), from.base(),
                   memory != nullptr ? memory->device : nullptr);
    return WEFT_OK;
}

void set_place(weft_place& place, const End& end) {
    if (end.needs_driver()) {
        place.memory = &end.memory->driver_memory;
    } else {
        place.host = end.base() + place.offset;
        place.offset = 0;
    }
}

/// The axes are in order, and an end on the host is packed.
weft_status submit(Access& access, const weft_device& device, const End& to, const End& from, weft_error* error) {
    weft_copy copy = merge_axes(to.placement, from.placement);
    set_place(copy.destination, to);
    set_place(copy.source, from);
    const weft_status status = device.driver->copy(device.state, &copy, error);
    access.count_submission();
    return status;
}

bool is_packed(const Placement& placement) {
    const Placement packed = placement.packed();
    for (uint32_t axis = 0; axis < placement.rank; ++axis) {
        if (placement.extents[axis] != 1 && placement.strides[axis] != packed.strides[axis]) return false;
    }
    return true;
}

/// A packed array on the host, for a scope.
class Bounce {
  public:
    weft_status allocate(const weft_device& device, const Placement& shape, weft_error* error) {
        const auto bytes = static_cast<uint64_t>(shape.packed_bytes());
        if (bytes >= min<uint64_t>(kMaxBytes, SIZE_MAX) || !bytes_.resize(device.allocator(), bytes))
            return out_of_memory(error);
        end = {.host = bytes_.data(), .placement = shape.packed()};
        return WEFT_OK;
    }

    End end;

  private:
    Array<char> bytes_;
};

/// One end needs its driver, and the other is host memory that cannot be freed meanwhile.
weft_status transfer(End to, End from, weft_error* error) {
    const bool is_upload = to.needs_driver();
    End& remote = is_upload ? to : from;
    End& local = is_upload ? from : to;
    weft_device& device = *remote.memory->device;
    order_axes(remote.placement, local.placement);
    const End wanted = local;
    const bool bounces = !is_packed(local.placement);
    Bounce bounce;
    if (bounces) {
        WEFT_RETURN_IF_FAILED(bounce.allocate(device, local.placement, error));
        local = bounce.end;
        if (is_upload) copy_on_host(local, wanted);
    }
    Access access(device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    WEFT_RETURN_IF_FAILED(submit(access, device, to, from, error));
    if (is_upload) return WEFT_OK;
    if (bounces) copy_on_host(wanted, local);
    return access.finish(error);  // It has finished; this frees what was waiting for that.
}

/// Between a view and packed host memory, either way.
weft_status exchange(const End& to, const End& from, weft_error* error) {
    if (to.needs_driver() || from.needs_driver()) return transfer(to, from, error);
    const Access access(*(to.memory != nullptr ? to.memory : from.memory)->device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    return copy_on_host(to, from);
}

/// Never holds the locks of two drivers at once: where it would, it goes through a packed array.
weft_status copy_across(const End& to, const End& from, weft_error* error) {
    if (to.needs_driver() != from.needs_driver()) {
        weft_device& local = *(to.needs_driver() ? from : to).memory->device;
        if ((local.driver->flags & WEFT_DRIVER_CONCURRENT) != 0) {
            const Access access(local);
            WEFT_RETURN_IF_FAILED(access.check(error));
            return transfer(to, from, error);
        }
    }
    Bounce bounce;
    WEFT_RETURN_IF_FAILED(bounce.allocate(*to.memory->device, to.placement, error));
    WEFT_RETURN_IF_FAILED(exchange(bounce.end, from, error));
    return exchange(to, bounce.end, error);
}

weft_status copy_directly(const End& to, const End& from, weft_error* error) {
    Access access(*to.memory->device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    return copy_within(access, *to.memory, to.placement, *from.memory, from.placement, error);
}

weft_status copy_on_device(const End& to, const End& from, weft_error* error) {
    if (!may_overlap(*to.memory, to.placement.span(), *from.memory, from.placement.span())) {
        return copy_directly(to, from, error);
    }
    Memory* spare = nullptr;
    WEFT_RETURN_IF_FAILED(allocate_memory(*to.memory->device, to.placement.packed_bytes(), spare, error));
    const End between = {.memory = spare, .placement = to.placement.packed()};
    weft_status status = copy_directly(between, from, error);
    if (status == WEFT_OK) status = copy_directly(to, between, error);
    let_go(spare);
    return status;
}

weft_status check_same_shape(const Placement& to, const Placement& from, weft_error* error) {
    bool same = to.type == from.type && to.rank == from.rank;
    for (uint32_t axis = 0; axis < to.rank; ++axis) same = same && to.extents[axis] == from.extents[axis];
    if (same) return WEFT_OK;
    weft_error_set(error, WEFT_INVALID_ARGUMENT, "cannot copy ");
    append_shape(error, from.type, from.rank, from.extents);
    append(error, " to ");
    append_shape(error, to.type, to.rank, to.extents);
    return WEFT_INVALID_ARGUMENT;
}

End end_of(const weft_view& view) { return {.memory = view.buffer->memory, .placement = view.placement}; }

weft_status exchange_with_caller(const weft_view& view, void* data, size_t bytes, bool is_write, weft_error* error) {
    const int64_t wanted = view.placement.packed_bytes();
    if (static_cast<uint64_t>(wanted) != bytes) {
        weft_error_set(error, WEFT_INVALID_ARGUMENT, "%zu bytes were given, but ", bytes);
        append_shape(error, view.placement.type, view.placement.rank, view.placement.extents);
        append(error, " has %lld", Long{wanted});
        return WEFT_INVALID_ARGUMENT;
    }
    Pin pin;
    WEFT_RETURN_IF_FAILED(pin.take(*view.buffer, error));
    if (bytes == 0) return Access(*view.buffer->device).check(error);
    const End host = {.host = data, .placement = view.placement.packed()};
    const SomeError some(error);
    const weft_status status = is_write ? exchange(end_of(view), host, some) : exchange(host, end_of(view), some);
    return labelled(status, "buffer", view.buffer->label.get(), some);
}

}  // namespace

weft_status weft::runtime::copy_within(Access& access, const Memory& destination, const Placement& to_placement,
                                       const Memory& source, const Placement& from_placement, weft_error* error) {
    End to = {.memory = &destination, .placement = to_placement};
    End from = {.memory = &source, .placement = from_placement};
    if (!to.needs_driver()) return copy_on_host(to, from);
    order_axes(to.placement, from.placement);
    return submit(access, *destination.device, to, from, error);
}

weft_status weft::runtime::read_word(const Memory& memory, uint64_t offset, int32_t& word, weft_error* error) {
    const Placement one = {.type = WEFT_I32};
    End from = {.memory = &memory, .placement = one};
    from.placement.offset = static_cast<int64_t>(offset);
    return exchange({.host = &word, .placement = one}, from, error);
}

weft_status weft_copy_for_each_run(const weft_copy* copy,
                                   weft_status (*visit)(void* context, uint64_t destination, uint64_t source),
                                   void* context) {
    int64_t index[WEFT_MAX_RANK] = {};
    uint64_t to = copy->destination.offset;
    uint64_t from = copy->source.offset;
    const auto move = [&](uint32_t axis, int64_t steps) {
        index[axis] += steps;
        to += static_cast<uint64_t>(steps * copy->destination.strides[axis]);
        from += static_cast<uint64_t>(steps * copy->source.strides[axis]);
    };
    while (true) {
        WEFT_RETURN_IF_FAILED(visit(context, to, from));
        uint32_t axis = copy->rank;
        for (; axis > 0 && index[axis - 1] + 1 == copy->extents[axis - 1]; --axis) move(axis - 1, -index[axis - 1]);
        if (axis == 0) return WEFT_OK;
        move(axis - 1, 1);
    }
}

weft_status weft_view_write(weft_view* view, const void* data, size_t bytes, weft_error* error) {
    if (view == nullptr || (data == nullptr && bytes != 0)) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(check_writable(*view, "view", error));
    return exchange_with_caller(*view, const_cast<void*>(data), bytes, true, error);
}

weft_status weft_view_read(weft_view* view, void* data, size_t bytes, weft_error* error) {
    if (view == nullptr || (data == nullptr && bytes != 0)) return null_argument(__func__, error);
    return exchange_with_caller(*view, data, bytes, false, error);
}

weft_status weft_view_copy(weft_view* destination, weft_view* source, weft_fence* fence, weft_error* error) {
    if (destination == nullptr || source == nullptr) return null_argument(__func__, error);
    weft_device& device = *destination->buffer->device;
    WEFT_RETURN_IF_FAILED(check_same_shape(destination->placement, source->placement, error));
    WEFT_RETURN_IF_FAILED(check_writable(*destination, "destination", error));
    WEFT_RETURN_IF_FAILED(check_fence(fence, device, error));
    Pin destination_pin;
    Pin source_pin;
    WEFT_RETURN_IF_FAILED(destination_pin.take(*destination->buffer, error));
    WEFT_RETURN_IF_FAILED(source_pin.take(*source->buffer, error));
    const SomeError some(error);
    if (destination->placement.packed_bytes() != 0) {
        const auto copy = source->buffer->device == &device ? copy_on_device : copy_across;
        const weft_status status = copy(end_of(*destination), end_of(*source), some);
        WEFT_RETURN_IF_FAILED(labelled(status, "buffer", destination->buffer->label.get(), some));
    }
    return signal_fence(fence, some);
}
