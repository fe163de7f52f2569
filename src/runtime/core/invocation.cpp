#include "runtime/core/invocation.h"

#include "runtime/core/copy.h"
#include "runtime/core/scalar.h"

using namespace weft::runtime;
using Stage = weft_invocation::Stage;

namespace {

/// Pins the buffers of an invocation's arguments and its arena, for a scope.
class Pins {
  public:
    explicit Pins(const weft_invocation& invocation) : invocation_(invocation) {}
    Pins(const Pins&) = delete;
    Pins& operator=(const Pins&) = delete;

    ~Pins() {
        for (size_t i = 0; i < taken_; ++i) {
            if (const weft_view* view = invocation_.slots[i].view) view->buffer->memory->unpin();
        }
    }

    weft_status take(weft_error* error) {
        for (; taken_ < invocation_.slots.size(); ++taken_) {
            const weft_view* view = invocation_.slots[taken_].view;
            if (view == nullptr || view->buffer->memory->pin()) continue;
            weft_error_set(error, WEFT_DESTROYED, "the buffer of '%s' has been destroyed",
                           invocation_.call.name(taken_));
            return labelled(WEFT_DESTROYED, "buffer", view->buffer->label.get(), error);
        }
        return invocation_.arena == nullptr ? WEFT_OK : arena_.take(*invocation_.arena, error);
    }

  private:
    const weft_invocation& invocation_;
    size_t taken_ = 0;
    Pin arena_;
};

weft_status in_invocation(const weft_invocation& invocation, weft_status status, weft_error* error) {
    return status == WEFT_OK ? WEFT_OK : labelled(status, "invocation", invocation.label.get(), error);
}

weft_status check_parameter_index(const weft_invocation& invocation, uint32_t parameter, weft_error* error) {
    if (parameter < invocation.slots.size()) return WEFT_OK;
    return weft_error_set(error, WEFT_NOT_FOUND, "there is no parameter %u: '%s' has %zu", parameter,
                          invocation.reader.string(invocation.entry.name), invocation.slots.size());
}

weft_status set_view(weft_invocation& invocation, uint32_t parameter, weft_view* view, weft_error* error) {
    WEFT_RETURN_IF_FAILED(check_parameter_index(invocation, parameter, error));
    Slot& slot = invocation.slots[parameter];
    if (view == slot.view || (view == nullptr && slot.is_own)) return WEFT_OK;
    if (view != nullptr) {
        const Placement& placement = view->placement;
        const char* name = invocation.call.name(parameter);
        weft_argument& argument = invocation.call.arguments[parameter];
        WEFT_RETURN_IF_FAILED(
            invocation.call.check_type(parameter, placement.type, placement.rank, placement.extents, error));
        if (view->buffer->device != &invocation.device) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' is on another device (%s) than the program (%s)",
                                  name, view->buffer->device->info.driver, invocation.device.info.driver);
        }
        if (argument.role != WEFT_INPUT) WEFT_RETURN_IF_FAILED(check_writable(*view, name, error));
        memcpy(argument.extents, placement.extents, sizeof argument.extents);
    }
    weft_view* old = slot.view;
    slot = {.view = retain(view), .is_set = view != nullptr};
    invocation.stage = Stage::Changed;
    weft_view_release(old);
    return WEFT_OK;
}

weft_status set_scalar(weft_invocation& invocation, uint32_t parameter, weft_type type, weft_value value,
                       weft_error* error) {
    WEFT_RETURN_IF_FAILED(check_parameter_index(invocation, parameter, error));
    weft_argument& argument = invocation.call.arguments[parameter];
    const char* name = invocation.call.name(parameter);
    if (argument.role != WEFT_SCALAR) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' must be an array, but a scalar was given", name);
    }
    int64_t converted = 0;
    WEFT_RETURN_IF_FAILED(convert_scalar(type, value, argument.type, name, converted, error));
    if (converted != argument.scalar) invocation.stage = Stage::Changed;
    argument.scalar = converted;
    invocation.slots[parameter].is_set = true;
    return WEFT_OK;
}

const char* why_no_arena(const weft_device& device, const weft_buffer& arena) {
    if (arena.device != &device) return "it is on another device";
    if ((arena.flags & WEFT_BUFFER_READ_ONLY) != 0) return "it is read-only";
    if (arena.memory->address() % scratch_alignment(device) != 0) return "it is not aligned like a created buffer";
    return nullptr;
}

weft_status advance(weft_invocation& invocation, Stage wanted, weft_error* error) {
    if (invocation.stage == Stage::Changed) {
        WEFT_RETURN_IF_FAILED(choose_variant(invocation, error));
        invocation.stage = Stage::Chosen;
    }
    if (invocation.stage == Stage::Chosen && wanted == Stage::Bound) {
        WEFT_RETURN_IF_FAILED(bind_work(invocation, error));
        invocation.stage = Stage::Bound;
    }
    return WEFT_OK;
}

/// Outputs are copied in too, because a kernel keeps what it does not store.
weft_status copy_staged(Access& access, const weft_invocation& invocation, bool back, weft_error* error) {
    for (size_t i = 0; invocation.info.staged_count != 0 && i < invocation.slots.size(); ++i) {
        const Slot& slot = invocation.slots[i];
        const Region& region = invocation.regions[i];
        if (!slot.is_staged || region.bytes == 0 || (back && invocation.call.arguments[i].role == WEFT_INPUT)) continue;
        const Memory& memory = *slot.view->buffer->memory;
        const Placement& placement = slot.view->placement;
        const Placement packed = placement.packed(static_cast<int64_t>(region.offset));
        WEFT_RETURN_IF_FAILED(back ? copy_within(access, memory, placement, *region.memory, packed, error)
                                   : copy_within(access, *region.memory, packed, memory, placement, error));
    }
    return WEFT_OK;
}

weft_status execute(Access& access, const weft_invocation& invocation, const weft_timing* timing, weft_error* error) {
    if (is_set(invocation.interrupt)) return WEFT_INTERRUPTED;
    const weft_device& device = invocation.device;
    void* prepared = invocation.prepared != nullptr ? invocation.prepared->state : nullptr;
    const weft_status status = device.driver->execute(device.state, &invocation.work, prepared, timing, error);
    access.count_submission();
    return status;
}

weft_status execute_by_host_clock(Access& access, const weft_invocation& invocation, const weft_timing& timing,
                                  weft_error* error) {
    WEFT_RETURN_IF_FAILED(access.finish(error));
    timing.nanoseconds[0] = weft_get_nanoseconds();
    for (uint32_t i = 0; i < timing.repeats; ++i) WEFT_RETURN_IF_FAILED(execute(access, invocation, nullptr, error));
    WEFT_RETURN_IF_FAILED(access.finish(error));
    timing.nanoseconds[1] = weft_get_nanoseconds();
    return WEFT_OK;
}

/// Submits the work that is bound, which may be the first or the last of a run's, or both.
weft_status submit(const weft_invocation& invocation, const weft_timing* timing, bool is_first, bool is_last,
                   weft_error* error) {
    Access access(invocation.device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    if (is_first) WEFT_RETURN_IF_FAILED(copy_staged(access, invocation, false, error));
    WEFT_RETURN_IF_FAILED(timing == nullptr || invocation.device.has(WEFT_DEVICE_TIMESTAMPS)
                              ? execute(access, invocation, timing, error)
                              : execute_by_host_clock(access, invocation, *timing, error));
    if (is_last) WEFT_RETURN_IF_FAILED(copy_staged(access, invocation, true, error));
    // What was prepared for each batch would pile up behind the device.
    return timing != nullptr || (!is_last && invocation.prepared != nullptr) ? access.finish(error) : WEFT_OK;
}

/// Waits for the work so far, and tells `sequence` whether its loop goes on.
weft_status answer_question(const weft_invocation& invocation, Sequence& sequence, weft_error* error) {
    const Region& region = invocation.regions[invocation.slots.size() + static_cast<size_t>(sequence.question())];
    int32_t flag = 0;
    if (region.bytes >= sizeof flag) {
        const weft_status status = read_word(*region.memory, region.offset, flag, error);
        if (status == WEFT_DEVICE_ERROR)
            append(error, "; a loop that data ends has to wait for the device, so no graph can capture it");
        WEFT_RETURN_IF_FAILED(status);
    }
    sequence.answer(flag != 0);
    return WEFT_OK;
}

/// Adds the run's time to `elapsed`, and gives `readings` the clock around each dispatch. Either may be null.
weft_status submit_batches(weft_invocation& invocation, uint64_t* elapsed, uint64_t* readings, weft_error* error) {
    Sequence sequence = invocation.sequence();
    for (bool is_first = true, is_last = false; !is_last; is_first = false) {
        if (sequence.question() >= 0) WEFT_RETURN_IF_FAILED(answer_question(invocation, sequence, error));
        const bool is_traced = readings != nullptr && !sequence.is_past_question();
        WEFT_RETURN_IF_FAILED(bind_batch(invocation, sequence, error));
        const uint32_t count = invocation.work.dispatch_count;
        is_last = count < invocation.batch_size() && sequence.question() < 0;
        uint64_t ends[2] = {};
        const weft_timing part = {.repeats = 1, .per_dispatch = is_traced, .nanoseconds = is_traced ? readings : ends};
        const bool is_timed = elapsed != nullptr && count > 0 && is_traced == (readings != nullptr);
        WEFT_RETURN_IF_FAILED(submit(invocation, is_timed ? &part : nullptr, is_first, is_last, error));
        if (!is_timed) continue;
        const uint64_t shift = *elapsed - part.nanoseconds[0];
        for (uint32_t i = 0; i <= (is_traced ? count : 1); ++i) *elapsed = part.nanoseconds[i] += shift;
        if (is_traced) readings += count;
    }
    return WEFT_OK;
}

weft_status finish(weft_device& device, weft_error* error) {
    Access access(device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    return access.finish(error);
}

weft_status submit_all(weft_invocation& invocation, const weft_timing* timing, weft_error* error) {
    if (!invocation.runs_in_batches()) return submit(invocation, timing, true, true, error);
    if (timing == nullptr) return submit_batches(invocation, nullptr, nullptr, error);
    if (invocation.info.waits != 0 && timing->per_dispatch == 0) {
        // The device's clock would leave out the waiting.
        WEFT_RETURN_IF_FAILED(finish(invocation.device, error));
        timing->nanoseconds[0] = weft_get_nanoseconds();
        for (uint32_t i = 0; i < timing->repeats; ++i)
            WEFT_RETURN_IF_FAILED(submit_batches(invocation, nullptr, nullptr, error));
        WEFT_RETURN_IF_FAILED(finish(invocation.device, error));
        timing->nanoseconds[1] = weft_get_nanoseconds();
        return WEFT_OK;
    }
    uint64_t elapsed = 0;
    uint64_t* readings = timing->per_dispatch != 0 ? timing->nanoseconds : nullptr;
    for (uint32_t i = 0; i < timing->repeats; ++i)
        WEFT_RETURN_IF_FAILED(submit_batches(invocation, &elapsed, readings, error));
    timing->nanoseconds[0] = 0;
    if (readings == nullptr) timing->nanoseconds[1] = elapsed;
    return WEFT_OK;
}

/// `error` is not null.
weft_status run(weft_invocation& invocation, const weft_timing* timing, weft_error* error) {
    Pins pins(invocation);
    WEFT_RETURN_IF_FAILED(pins.take(error));
    WEFT_RETURN_IF_FAILED(advance(invocation, Stage::Bound, error));
    const weft_hooks& hooks = invocation.device.host.hooks;
    if (hooks.begin != nullptr) hooks.begin(hooks.context, invocation.work.label);
    const weft_status status = submit_all(invocation, timing, error);
    if (hooks.end != nullptr) hooks.end(hooks.context, invocation.work.label, status);
    return status == WEFT_INTERRUPTED ? interrupted(error) : status;
}

weft_status trace(weft_invocation& invocation, weft_span* spans, uint32_t capacity, weft_error* error) {
    if (!invocation.device.has(WEFT_DEVICE_TIMESTAMPS)) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "%s cannot time each dispatch", invocation.device.info.name);
    }
    WEFT_RETURN_IF_FAILED(advance(invocation, Stage::Chosen, error));
    const uint32_t count = invocation.info.dispatch_count;
    if (count > capacity) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "there are %u dispatches, but room for %u spans", count,
                              capacity);
    }
    Array<uint64_t> clock;
    if (!clock.resize(invocation.device.allocator(), size_t{count} + 2)) return out_of_memory(error);
    const weft_timing timing = {.repeats = 1, .per_dispatch = 1, .nanoseconds = clock.data()};
    WEFT_RETURN_IF_FAILED(run(invocation, &timing, error));
    Sequence sequence = invocation.sequence();
    for (uint32_t i = 0; i < count; ++i) {
        const record::Dispatch& dispatch = *sequence.next_unasked();
        const auto groups = [&](int axis) { return static_cast<uint32_t>(invocation.call.value(dispatch.grid[axis])); };
        const weft_function_info& function = invocation.loaded->functions[dispatch.function];
        spans[i] = {.label = *function.label != 0 ? function.label : function.name,
                    .begin_ns = clock[i] - clock[0],
                    .end_ns = clock[i + 1] - clock[0],
                    .grid = {groups(0), groups(1), groups(2)},
                    .group = {function.group[0], function.group[1], function.group[2]}};
    }
    return WEFT_OK;
}

}  // namespace

weft_status weft_invocation_create(weft_program* program, uint32_t entry, const char* label, weft_invocation** result,
                                   weft_error* error) {
    if (!clear(result) || program == nullptr) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(check_entry_index(*program->bundle, entry, error));
    const weft_allocator& allocator = program->device->allocator();
    auto* invocation = make<weft_invocation>(allocator, program, program->bundle->reader.entries[entry]);
    if (invocation == nullptr) return out_of_memory(error);
    retain(program);
    const bool made = invocation->label.assign(allocator, label) && invocation->call.allocate(allocator) &&
                      invocation->slots.resize(allocator, invocation->entry.parameters.count);
    return yield(made ? WEFT_OK : out_of_memory(error), invocation, result, weft_invocation_release);
}

void weft_invocation_retain(weft_invocation* invocation) { retain(invocation); }

void weft_invocation_release(weft_invocation* invocation) {
    if (!drop(invocation)) return;
    let_go(invocation->prepared);
    for (const Region& region : invocation->regions) let_go(region.own);
    for (const Slot& slot : invocation->slots) weft_view_release(slot.view);
    weft_buffer_release(invocation->arena);
    weft_program* program = invocation->program;
    destroy(invocation->device.allocator(), invocation);
    weft_program_release(program);
}

weft_status weft_invocation_set_view(weft_invocation* invocation, uint32_t parameter, weft_view* view,
                                     weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    return in_invocation(*invocation, set_view(*invocation, parameter, view, error), error);
}

weft_status weft_invocation_set_scalar(weft_invocation* invocation, uint32_t parameter, weft_type type,
                                       weft_value value, weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    return in_invocation(*invocation, set_scalar(*invocation, parameter, type, value, error), error);
}

weft_status weft_invocation_set_scratch(weft_invocation* invocation, weft_buffer* arena, weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    if (arena != nullptr && invocation->device.has_whole_buffer_hazards()) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "%s cannot keep all scratch in one buffer",
                              invocation->device.info.name);
    }
    if (const char* reason = arena == nullptr ? nullptr : why_no_arena(invocation->device, *arena)) {
        weft_error_set(error, WEFT_INVALID_ARGUMENT, "this buffer cannot be the scratch arena: %s", reason);
        return labelled(WEFT_INVALID_ARGUMENT, "buffer", arena->label.get(), error);
    }
    weft_buffer* old = invocation->arena;
    invocation->arena = retain(arena);
    if (arena != old) invocation->stage = Stage::Changed;
    weft_buffer_release(old);
    return WEFT_OK;
}

weft_status weft_invocation_set_interrupt(weft_invocation* invocation, const volatile uint32_t* flag,
                                          weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    invocation->interrupt = invocation->work.interrupt = flag != nullptr ? flag : &kNeverInterrupted;
    return WEFT_OK;
}

weft_status weft_invocation_plan(weft_invocation* invocation, weft_invocation_info* info, weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    const SomeError some(error);
    WEFT_RETURN_IF_FAILED(in_invocation(*invocation, advance(*invocation, Stage::Chosen, some), some));
    write_sized(info, invocation->info);
    return WEFT_OK;
}

weft_status weft_invocation_run(weft_invocation* invocation, weft_fence* fence, weft_error* error) {
    if (invocation == nullptr) return null_argument(__func__, error);
    const SomeError some(error);
    weft_status status = check_fence(fence, invocation->device, some);
    if (status == WEFT_OK) status = run(*invocation, nullptr, some);
    if (status == WEFT_OK) status = signal_fence(fence, some);
    return in_invocation(*invocation, status, some);
}

weft_status weft_invocation_time(weft_invocation* invocation, uint32_t repeats, uint64_t* nanoseconds,
                                 weft_error* error) {
    if (invocation == nullptr || nanoseconds == nullptr) return null_argument(__func__, error);
    if (repeats == 0) return weft_error_set(error, WEFT_INVALID_ARGUMENT, "cannot time 0 runs");
    uint64_t clock[2] = {};
    const weft_timing timing = {.repeats = repeats, .nanoseconds = clock};
    const SomeError some(error);
    WEFT_RETURN_IF_FAILED(in_invocation(*invocation, run(*invocation, &timing, some), some));
    *nanoseconds = clock[1] - clock[0];
    return WEFT_OK;
}

weft_status weft_invocation_trace(weft_invocation* invocation, weft_span* spans, uint32_t capacity, weft_error* error) {
    if (invocation == nullptr || (spans == nullptr && capacity != 0)) return null_argument(__func__, error);
    const SomeError some(error);
    return in_invocation(*invocation, trace(*invocation, spans, capacity, some), some);
}
