// Turns a chosen variant and its evaluated plan into the work that a driver sees.
#include "runtime/core/invocation.h"

namespace weft::runtime {
namespace {

constexpr Resource::Kind kPrepared = {
    .hand_back =
        [](Resource& self) { self.device->driver->discard(self.device->state, static_cast<Prepared&>(self).state); },
    .destroy = [](Resource& self) { destroy(static_cast<Prepared&>(self).allocator, static_cast<Prepared*>(&self)); },
};

weft_status check_arena(const weft_invocation& invocation, weft_error* error) {
    const weft_buffer& arena = *invocation.arena;
    if (arena.bytes < invocation.info.scratch_bytes) {
        weft_error_set(error, WEFT_OUT_OF_MEMORY, "the scratch takes %llu bytes, but the arena has %llu",
                       ULong{invocation.info.scratch_bytes}, ULong{arena.bytes});
        return labelled(WEFT_OUT_OF_MEMORY, "buffer", arena.label.get(), error);
    }
    const Span used = {0, static_cast<int64_t>(invocation.info.scratch_bytes)};
    for (uint32_t i = 0; i < invocation.slots.size(); ++i) {
        const weft_view* view = invocation.slots[i].view;
        if (view != nullptr && may_overlap(*arena.memory, used, *view->buffer->memory, view->span)) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' overlaps the scratch arena",
                                  invocation.call.name(i));
        }
    }
    return WEFT_OK;
}

/// Gives a region that is in use its memory, and takes it from one that is not.
weft_status place_region(weft_invocation& invocation, Region& region, bool is_used, weft_error* error) {
    const bool wants_own = is_used && invocation.arena == nullptr;
    if (region.own != nullptr && (!wants_own || region.own->driver_memory.bytes < region.bytes)) {
        let_go(region.own);
        region.own = nullptr;
    }
    if (!wants_own) {
        region.memory = is_used ? invocation.arena->memory : nullptr;
        return WEFT_OK;
    }
    if (region.own == nullptr)
        WEFT_RETURN_IF_FAILED(allocate_memory(invocation.device, region.bytes, region.own, error));
    region.memory = region.own;
    region.offset = 0;
    return WEFT_OK;
}

weft_status place_regions(weft_invocation& invocation, weft_error* error) {
    if (invocation.arena != nullptr) WEFT_RETURN_IF_FAILED(check_arena(invocation, error));
    const size_t parameters = invocation.slots.size();
    for (size_t i = 0; i < invocation.regions.size(); ++i) {
        const bool is_used =
            i < parameters ? invocation.slots[i].is_staged : i - parameters < invocation.variant().scratch.count;
        WEFT_RETURN_IF_FAILED(place_region(invocation, invocation.regions[i], is_used, error));
    }
    return WEFT_OK;
}

weft_binding binding_of(const Region& region) { return {&region.memory->driver_memory, region.offset, region.bytes}; }

/// Of one of a dispatch's buffers.
weft_binding binding_of(const weft_invocation& invocation, uint32_t word) {
    if ((word & record::kScratchBit) != 0)
        return binding_of(invocation.regions[invocation.slots.size() + (word ^ record::kScratchBit)]);
    if ((word & record::kConstantBit) != 0)
        return invocation.program->constants.binding(*invocation.program->bundle, word ^ record::kConstantBit);
    return invocation.call.arguments[word].binding;
}

void* pointer_of(const weft_binding& binding) {
    void* base = binding.memory->pointer;
    return base == nullptr ? nullptr : static_cast<char*>(base) + binding.offset;
}

void bind_arguments(weft_invocation& invocation) {
    for (size_t i = 0; i < invocation.slots.size(); ++i) {
        const Slot& slot = invocation.slots[i];
        if (slot.view == nullptr) continue;
        weft_argument& argument = invocation.call.arguments[i];
        if (slot.is_staged) {
            argument.binding = binding_of(invocation.regions[i]);
        } else {
            argument.binding.memory = &slot.view->buffer->memory->driver_memory;
            argument.binding.offset = static_cast<uint64_t>(slot.view->placement.offset);
        }
        argument.pointer = pointer_of(argument.binding);
    }
}

bool reserve_dispatches(weft_invocation& invocation) {
    size_t buffers = 0;
    size_t scalars = 0;
    for (const record::Dispatch& dispatch : invocation.reader.dispatches[invocation.variant().dispatches]) {
        buffers = max<size_t>(buffers, dispatch.buffers.count);
        scalars = max<size_t>(scalars, dispatch.scalars.count);
    }
    const size_t count = invocation.runs_in_batches() ? invocation.batch_size() : invocation.info.dispatch_count;
    const weft_allocator& allocator = invocation.device.allocator();
    return invocation.dispatches.resize(allocator, count) && invocation.bindings.resize(allocator, count * buffers) &&
           invocation.pointers.resize(allocator, count * buffers) &&
           invocation.scalars.resize(allocator, count * scalars);
}

/// Returns how many it has bound.
uint32_t bind_dispatches(weft_invocation& invocation, Sequence& sequence) {
    const bundle::Reader& reader = invocation.reader;
    const Call& call = invocation.call;
    weft_binding* binding = invocation.bindings.data();
    void** pointer = invocation.pointers.data();
    int64_t* scalar = invocation.scalars.data();
    uint32_t count = 0;
    for (const record::Dispatch* found = nullptr;
         count < invocation.dispatches.size() && (found = sequence.next()) != nullptr;) {
        const record::Dispatch& dispatch = *found;
        weft_dispatch* next = &invocation.dispatches[count++];
        const record::Function& function = reader.functions[invocation.variant().functions][dispatch.function];
        *next = {.function = dispatch.function,
                 .shared_bytes = static_cast<uint32_t>(shared_bytes(invocation, function, dispatch)),
                 .bindings = binding,
                 .pointers = pointer,
                 .scalars = scalar};
        for (int axis = 0; axis < 3; ++axis) next->grid[axis] = static_cast<uint32_t>(call.value(dispatch.grid[axis]));
        for (const uint32_t word : reader.words[dispatch.buffers]) {
            *binding = binding_of(invocation, word);
            *pointer++ = pointer_of(*binding++);
        }
        for (const uint32_t word : reader.words[dispatch.scalars]) *scalar++ = call.value(word);
    }
    return count;
}

weft_status prepare(weft_invocation& invocation, weft_error* error) {
    weft_device& device = invocation.device;
    Access access(device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    auto* prepared = make<Prepared>(device.allocator());
    if (prepared == nullptr) return out_of_memory(error);
    prepared->allocator = device.allocator();
    const weft_status status = device.driver->prepare(device.state, &invocation.work, &prepared->state, error);
    if (status != WEFT_OK) {
        destroy(device.allocator(), prepared);
        return status;
    }
    access.adopt(*prepared, kPrepared);
    invocation.prepared = prepared;
    return WEFT_OK;
}

}  // namespace

int64_t shared_bytes(const weft_invocation& invocation, const record::Function& function,
                     const record::Dispatch& dispatch) {
    const auto rounded = [](int64_t bytes) {
        return saturating_add(bytes, bundle::kSharedAlignment - 1) & -int64_t{bundle::kSharedAlignment};
    };
    const Table<uint32_t> arrays = invocation.reader.words[function.dynamic_shared];
    int64_t total = rounded(function.static_shared_bytes);
    for (uint32_t i = 0; i < arrays.count; i += 2) {
        const int64_t length = invocation.call.value(invocation.reader.words[dispatch.scalars][arrays[i]]);
        total = saturating_add(total, rounded(saturating_multiply(max<int64_t>(length, 0), arrays[i + 1])));
    }
    return total;
}

uint64_t scratch_alignment(const weft_device& device) {
    return max<uint32_t>(device.has(WEFT_DEVICE_HOST_MEMORY) ? 64U : 256U, device.info.binding_alignment);
}

weft_status bind_batch(weft_invocation& invocation, Sequence& sequence, weft_error* error) {
    let_go(invocation.prepared);
    invocation.prepared = nullptr;
    invocation.work.dispatch_count = bind_dispatches(invocation, sequence);
    return invocation.device.driver->prepare == nullptr ? WEFT_OK : prepare(invocation, error);
}

weft_status bind_work(weft_invocation& invocation, weft_error* error) {
    let_go(invocation.prepared);
    invocation.prepared = nullptr;
    WEFT_RETURN_IF_FAILED(place_regions(invocation, error));
    if (!reserve_dispatches(invocation)) return out_of_memory(error);
    bind_arguments(invocation);
    const char* label = invocation.label.get();
    invocation.work = {.size = sizeof(weft_work),
                       .argument_count = invocation.entry.parameters.count,
                       .label = label != nullptr ? label : invocation.loaded->code.entry,
                       .code = &invocation.loaded->code,
                       .loaded = invocation.loaded->state,
                       .dispatches = invocation.dispatches.data(),
                       .arguments = invocation.call.arguments.data(),
                       .interrupt = invocation.interrupt};
    Sequence sequence = invocation.sequence();
    return invocation.runs_in_batches() ? WEFT_OK : bind_batch(invocation, sequence, error);
}

}  // namespace weft::runtime
