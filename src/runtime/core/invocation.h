// An invocation goes from its arguments to a variant (choose.cpp), from there to work for the driver (bind.cpp), and
// is then run any number of times (invocation.cpp).
#pragma once

#include "runtime/core/buffer.h"
#include "runtime/core/program.h"
#include "runtime/core/sequence.h"

namespace weft::runtime {

struct Slot {
    weft_view* view;
    bool is_set;
    bool overlaps;  ///< With an argument that is written, so it must be staged whatever the variant.
    bool is_staged;
    bool is_own;  ///< `weft_invocation_reset` allocated it.
};

/// A piece of scratch: a variant's buffer, or the packed copy of an argument.
struct Region {
    uint64_t bytes;
    Memory* own;           ///< Kept from run to run.
    const Memory* memory;  ///< That, or the arena.
    uint64_t offset;
};

struct Prepared;

/// The flag of an invocation that was given none.
inline constexpr uint32_t kNeverInterrupted = 0;

}  // namespace weft::runtime

struct weft_invocation : weft::runtime::Counted {
    enum class Stage : uint8_t { Changed, Chosen, Bound };

    weft_invocation(weft_program* owner, const weft::bundle::record::Entry& entry_record)
        : program(owner),
          device(*owner->device),
          reader(owner->bundle->reader),
          entry(entry_record),
          call(reader, entry) {}

    weft_program* program;
    weft_device& device;
    const weft::bundle::Reader& reader;
    const weft::bundle::record::Entry& entry;
    weft::runtime::Text label;

    weft::runtime::Call call;
    weft::runtime::Array<weft::runtime::Slot> slots;
    weft_buffer* arena = nullptr;
    const volatile uint32_t* interrupt = &weft::runtime::kNeverInterrupted;
    Stage stage = Stage::Changed;

    // From `Chosen` on.
    weft_invocation_info info = {};
    const weft::runtime::Loaded* loaded = nullptr;
    weft::runtime::Array<weft::runtime::Region> regions;  ///< One for each parameter, then the variant's scratch.

    // From `Bound` on.
    weft::runtime::Array<weft_dispatch> dispatches;
    weft::runtime::Array<weft_binding> bindings;
    weft::runtime::Array<void*> pointers;
    weft::runtime::Array<int64_t> scalars;
    weft_work work = {};
    weft::runtime::Prepared* prepared = nullptr;

    weft::runtime::Sequence sequence() {
        return {reader, variant(), call, device.info.compute_units, device.has_queue()};
    }
    /// A plan's loops can make any number of dispatches. So many are bound at a time.
    uint32_t batch_size() const {
        return weft::runtime::max<uint32_t>(variant().dispatches.count, weft::runtime::kIsBareMetal ? 32U : 2048U);
    }
    bool runs_in_batches() const { return info.waits != 0 || info.dispatch_count > batch_size(); }

    const weft::bundle::record::Variant& variant() const { return reader.variants[entry.variants][info.variant]; }
};

namespace weft::runtime {

/// What `prepare` made.
struct Prepared : Resource {
    weft_allocator allocator = {};
    void* state = nullptr;
};

/// Checks the call, then picks and loads a variant, whose plan `invocation.call` is left holding.
weft_status choose_variant(weft_invocation& invocation, weft_error* error);

/// Finds memory for the scratch and describes the work. The arguments and the arena are pinned.
weft_status bind_work(weft_invocation& invocation, weft_error* error);

/// Makes the next dispatches of `sequence` the invocation's work. A batch that is not full is the last, or ends
/// at a question.
weft_status bind_batch(weft_invocation& invocation, Sequence& sequence, weft_error* error);

/// Reads the plan that was evaluated last.
int64_t shared_bytes(const weft_invocation& invocation, const record::Function& function,
                     const record::Dispatch& dispatch);

/// Of scratch, and so of an arena and of the regions in it.
uint64_t scratch_alignment(const weft_device& device);

}  // namespace weft::runtime
