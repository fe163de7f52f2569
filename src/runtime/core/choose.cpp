// Picks the best variant that fits the device and the arguments, or says which need each one failed.
#include "runtime/core/invocation.h"

namespace weft::runtime {
namespace {

/// How far a search will go in copying arguments. Each is tried on every variant before the next.
enum class Staging : uint8_t { Unavoidable, ForLayout, Everything };

bool is_written(const weft_argument& argument) { return argument.role == WEFT_OUTPUT || argument.role == WEFT_INOUT; }

bool conflict(const weft_device& device, const weft_view& a, const weft_view& b) {
    if (!device.has_whole_buffer_hazards()) return may_overlap(*a.buffer->memory, a.span, *b.buffer->memory, b.span);
    const auto whole = [](const weft_view& view) { return Span{0, max<int64_t>(view.buffer->bytes, 1)}; };
    return may_overlap(*a.buffer->memory, whole(a), *b.buffer->memory, whole(b));
}

/// Of two arguments in conflict, an input is staged; of two written ones, the later, so that it is written last.
void find_overlaps(weft_invocation& invocation) {
    const Array<Slot>& slots = invocation.slots;
    for (size_t later = 0; later < slots.size(); ++later) {
        slots[later].overlaps = false;
        for (size_t earlier = 0; earlier < later && slots[later].view != nullptr; ++earlier) {
            const bool writes_earlier = is_written(invocation.call.arguments[earlier]);
            if (slots[earlier].view == nullptr || (!writes_earlier && !is_written(invocation.call.arguments[later])))
                continue;
            if (conflict(invocation.device, *slots[earlier].view, *slots[later].view)) {
                slots[writes_earlier ? later : earlier].overlaps = true;
            }
        }
    }
}

bool fits_layout(const Placement& placement, uint64_t address, const record::Layout& layout) {
    if (placement.packed_bytes() == 0) return true;
    if ((address & (max(layout.alignment, weft_type_size(placement.type)) - 1)) != 0) return false;
    int64_t dense_stride = 1;
    for (uint32_t axis = placement.rank; axis-- > 0;) {
        const int64_t stride = placement.strides[axis];
        const bool fits = placement.rank - axis <= layout.dense_axes
                              ? stride == dense_stride
                              : stride >= 0 && (layout.stride_multiple == 1 || stride % layout.stride_multiple == 0);
        if (!fits && placement.extents[axis] != 1) return false;
        dense_stride = saturating_multiply(dense_stride, placement.extents[axis]);
    }
    return true;
}

/// Tries one variant. Each test gives false for a need that fails, and adds it to `reasons`, which may be null.
class Candidate {
  public:
    Candidate(weft_invocation& invocation, const record::Variant& variant, weft_error* reasons)
        : invocation_(invocation),
          limits_(invocation.device.info),
          reader_(invocation.reader),
          variant_(variant),
          reasons_(reasons) {}

    bool fits(Staging staging) {
        return has_features() && (!kServesGpus || groups_fit()) && place_arguments(staging) && plan_fits();
    }

  private:
    /// A `limit` of 0 is none.
    bool within(uint64_t needed, uint64_t limit, const char* name, const char* unit) const {
        if (limit == 0 || needed <= limit) return true;
        append(reasons_, "'%s' needs %llu %s, and the device's limit is %llu", name, ULong{needed}, unit, ULong{limit});
        return false;
    }

    bool binding_fits(uint64_t bytes, const char* name) const {
        return !kServesGpus || within(bytes, limits_.max_binding_bytes, name, "bytes in one binding");
    }

    bool has_features() const {
        const weft_features missing = variant_.features & ~limits_.features;
        for (weft_features rest = missing; rest != 0; rest &= rest - 1) {
            // A microcontroller that opens has every feature that its code can need today.
            const char* name = kIsBareMetal ? nullptr : weft_feature_name(rest & (0 - rest));
            append(reasons_, "%s%s", rest == missing ? "the device lacks " : ", ",
                   name != nullptr ? name : "a feature of a later runtime");
        }
        if (missing != 0) return false;
        if (!kServesGpus || variant_.subgroup_size == 0 || limits_.subgroup_size == 0 ||
            variant_.subgroup_size == limits_.subgroup_size)
            return true;
        append(reasons_, "it needs subgroups of %u, and the device's are of %u", variant_.subgroup_size,
               limits_.subgroup_size);
        return false;
    }

    bool shared_fits(const record::Function& function, int64_t bytes) const {
        const uint32_t limit = limits_.max_shared_bytes != 0 ? limits_.max_shared_bytes : INT32_MAX;
        return within(bytes, limit, name_of(function), "bytes of shared memory");
    }

    const char* name_of(const record::Function& function) const {
        const char* label = reader_.string(function.label);
        return *label != 0 ? label : reader_.string(function.name);
    }

    bool groups_fit() const {
        for (const record::Function& function : reader_.functions[variant_.functions]) {
            int64_t threads = 1;
            for (const uint32_t size : function.group) threads = saturating_multiply(threads, size);
            bool fits = within(threads, limits_.max_group_threads, name_of(function), "threads in a group");
            for (int axis = 0; axis < 3; ++axis) {
                fits = fits && within(function.group[axis], limits_.max_group_size[axis], name_of(function),
                                      "threads on one axis of a group");
            }
            if (!fits || !shared_fits(function, function.static_shared_bytes)) return false;
        }
        return true;
    }

    bool fits_directly(const Slot& slot, const record::Layout& layout) const {
        const Placement& placement = slot.view->placement;
        const auto offset = static_cast<uint64_t>(placement.offset);
        return !slot.overlaps && (limits_.binding_alignment <= 1 || offset % limits_.binding_alignment == 0) &&
               fits_layout(placement, slot.view->buffer->memory->address() + offset, layout);
    }

    bool place_argument(uint32_t index, Staging staging) const {
        constexpr record::Layout kAnyLayout = {0, 1, 1};
        constexpr record::Layout kPacked = {WEFT_MAX_RANK, 1, 1};
        Slot& slot = invocation_.slots[index];
        const record::Layout& layout = reader_.layouts[variant_.layouts][index];
        slot.is_staged =
            !fits_directly(slot, layout) || (staging == Staging::Everything && !fits_directly(slot, kPacked));
        if (slot.is_staged && staging == Staging::Unavoidable && fits_directly(slot, kAnyLayout)) return false;

        weft_argument& argument = invocation_.call.arguments[index];
        const Placement placement = slot.is_staged ? slot.view->placement.packed() : slot.view->placement;
        if (slot.is_staged && !fits_layout(placement, scratch_alignment(invocation_.device), layout)) {
            append(reasons_, "'%s' must be aligned to %u bytes, with strides that are multiples of %u",
                   invocation_.call.name(index), layout.alignment, layout.stride_multiple);
            return false;
        }
        memcpy(argument.strides, placement.strides, sizeof argument.strides);
        argument.binding.bytes =
            slot.is_staged ? placement.packed_bytes() : slot.view->span.end - slot.view->span.begin;
        return binding_fits(argument.binding.bytes, invocation_.call.name(index));
    }

    bool place_arguments(Staging staging) const {
        for (uint32_t i = 0; i < invocation_.slots.size(); ++i) {
            if (invocation_.slots[i].view != nullptr && !place_argument(i, staging)) return false;
        }
        return true;
    }

    bool plan_fits() const {
        Call& call = invocation_.call;
        call.evaluate(variant_.steps, limits_.compute_units);
        if (const record::Check* guard = call.first_failed(variant_.guards)) {
            if (reasons_ != nullptr) call.append_message(*guard, reasons_);
            return false;
        }
        bool fits = true;
        for (const uint32_t size : reader_.words[variant_.scratch]) {
            fits = fits && binding_fits(max<int64_t>(call.value(size), 0), "scratch");
        }
        Sequence sequence(reader_, variant_, call, limits_.compute_units, false);
        sequence.stop_on(invocation_.interrupt);
        while (const record::Dispatch* found = fits ? sequence.next_unasked() : nullptr) {
            const record::Dispatch& dispatch = *found;
            const record::Function& function = reader_.functions[variant_.functions][dispatch.function];
            for (const uint32_t count : dispatch.grid) {
                fits = fits && within(call.value(count), INT32_MAX, name_of(function), "groups on one axis");
            }
            fits = fits && shared_fits(function, shared_bytes(invocation_, function, dispatch));
        }
        return fits && !sequence.has_stopped();
    }

    weft_invocation& invocation_;
    const weft_device_info& limits_;
    const bundle::Reader& reader_;
    const record::Variant& variant_;
    weft_error* reasons_;
};

/// Leaves `invocation.loaded` null if none fits.
weft_status search(weft_invocation& invocation, Staging staging, weft_error* reasons, weft_error* error) {
    const bundle::Reader& reader = invocation.reader;
    const Table<record::Variant> variants = reader.variants[invocation.entry.variants];
    for (uint32_t i = 0; i < variants.count; ++i) {
        if (!same_text(reader.string(variants[i].target), invocation.device.info.target)) continue;
        append(reasons, "\n  variant %u (%s): ", i, reader.string(variants[i].profile));
        if (!Candidate(invocation, variants[i], reasons).fits(staging)) continue;
        const Loaded* loaded = nullptr;
        WEFT_RETURN_IF_FAILED(invocation.program->load(invocation.entry, i, loaded, error));
        if (loaded->refusal.get() != nullptr) {
            append(reasons, "%s", loaded->refusal.get());
            continue;
        }
        invocation.loaded = loaded;
        invocation.info = {.variant = i};
        break;
    }
    return WEFT_OK;
}

weft_status check_target(const weft_invocation& invocation, weft_error* error) {
    const bundle::Reader& reader = invocation.reader;
    const char* target = invocation.device.info.target;
    const Table<record::Variant> variants = reader.variants[invocation.entry.variants];
    for (const record::Variant& variant : variants) {
        if (same_text(reader.string(variant.target), target)) return WEFT_OK;
    }
    weft_error_set(error, WEFT_UNSUPPORTED, "'%s' was not built for the target %s",
                   reader.string(invocation.entry.name), target);
    for (uint32_t i = 0; i < variants.count; ++i) {
        if (i > 0 && variants[i].target == variants[i - 1].target) continue;
        append(error, "%s %s", i == 0 ? ", only for" : ",", reader.string(variants[i].target));
    }
    return WEFT_UNSUPPORTED;
}

weft_status size_regions(weft_invocation& invocation, weft_error* error) {
    const Call& call = invocation.call;
    const size_t parameters = invocation.slots.size();
    const Table<uint32_t> scratch = invocation.reader.words[invocation.variant().scratch];
    // It never shrinks, since a region may own memory.
    if (!invocation.regions.resize(invocation.device.allocator(),
                                   max<size_t>(invocation.regions.size(), parameters + scratch.count))) {
        return out_of_memory(error);
    }
    weft_invocation_info& info = invocation.info;
    for (uint32_t i = 0; i < invocation.regions.size(); ++i) {
        Region& region = invocation.regions[i];
        region.bytes = 0;
        if (i < parameters && invocation.slots[i].is_staged) {
            region.bytes = call.arguments[i].binding.bytes;
            ++info.staged_count;
        } else if (i >= parameters && i - parameters < scratch.count) {
            region.bytes = max<int64_t>(call.value(scratch[i - parameters]), 0);
        } else {
            continue;
        }
        region.offset = info.scratch_bytes;
        if (region.bytes >= kMaxBytes - info.scratch_bytes) {
            return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: the scratch would take %llu bytes or more",
                                  ULong{region.bytes});
        }
        const uint64_t taken = round_up(max<uint64_t>(region.bytes, 1), scratch_alignment(invocation.device));
        info.scratch_bytes = min(info.scratch_bytes + taken, kMaxBytes);
    }
    Sequence sequence = invocation.sequence();
    sequence.stop_on(invocation.interrupt);
    while (info.dispatch_count < UINT32_MAX && sequence.next_unasked() != nullptr) ++info.dispatch_count;
    info.waits = sequence.has_asked() ? 1 : 0;
    return sequence.has_stopped() ? interrupted(error) : WEFT_OK;
}

}  // namespace

weft_status choose_variant(weft_invocation& invocation, weft_error* error) {
    for (uint32_t i = 0; i < invocation.slots.size(); ++i) {
        if (invocation.slots[i].is_set) continue;
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "'%s' has not been given", invocation.call.name(i));
    }
    WEFT_RETURN_IF_FAILED(invocation.call.check_family(Call::Given::Everything, error));
    find_overlaps(invocation);

    invocation.loaded = nullptr;
    WEFT_RETURN_IF_FAILED(search(invocation, Staging::Unavoidable, nullptr, error));
    if (invocation.loaded == nullptr) WEFT_RETURN_IF_FAILED(search(invocation, Staging::ForLayout, nullptr, error));
    if (invocation.loaded == nullptr) {
        WEFT_RETURN_IF_FAILED(check_target(invocation, error));
        weft_error_set(error, WEFT_UNSUPPORTED,
                       "no variant of '%s' fits this call on %s:", invocation.reader.string(invocation.entry.name),
                       invocation.device.info.name);
        WEFT_RETURN_IF_FAILED(search(invocation, Staging::Everything, error, error));
        if (invocation.loaded == nullptr) return is_set(invocation.interrupt) ? interrupted(error) : WEFT_UNSUPPORTED;
    }
    return size_regions(invocation, error);
}

}  // namespace weft::runtime
