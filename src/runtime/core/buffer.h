// Device memory, and arrays in it.
#pragma once

#include "runtime/core/device.h"

namespace weft::runtime {

/// No allocation or view is this large, so sums of a few sizes cannot overflow.
constexpr uint64_t kMaxBytes = 1ULL << 56U;

struct Memory : Resource {
    weft_allocator allocator = {};
    weft_memory driver_memory = {};
    void (*release)(void* context) = nullptr;
    void* release_context = nullptr;

    /// 0 on a device without addresses.
    uint64_t address() const { return reinterpret_cast<uintptr_t>(driver_memory.pointer); }
};

/// The caller becomes its holder. `error` is not null.
weft_status allocate_memory(weft_device& device, uint64_t bytes, Memory*& memory, weft_error* error);

/// The bytes that an array touches, as offsets. Both are 0 for an empty one.
struct Span {
    int64_t begin = 0, end = 0;
};

/// Where an array's elements lie.
struct Placement {
    weft_type type = WEFT_U8;
    uint32_t rank = 0;
    int64_t offset = 0;
    int64_t extents[WEFT_MAX_RANK] = {};
    int64_t strides[WEFT_MAX_RANK] = {};  ///< In elements.

    /// The same array, packed, at `new_offset`.
    Placement packed(int64_t new_offset = 0) const;
    /// These two saturate.
    int64_t packed_bytes() const;
    Span span() const;
    /// Whether two indices may lead to one element, so that it cannot be written.
    bool may_repeat_elements() const;
};

/// Whether two spans of memory on one device may share a byte.
bool may_overlap(const Memory& a, Span a_span, const Memory& b, Span b_span);

/// Keeps a buffer's memory from being freed, for a scope.
class Pin {
  public:
    Pin() = default;
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

    weft_status take(const weft_buffer& buffer, weft_error* error);

  private:
    Memory* memory_ = nullptr;
};

weft_status buffer_destroyed(const weft_buffer& buffer, weft_error* error);
weft_status check_writable(const weft_view& view, const char* what, weft_error* error);

}  // namespace weft::runtime

struct weft_buffer : weft::runtime::Counted {
    weft_device* device = nullptr;
    weft::runtime::Memory* memory = nullptr;
    uint64_t bytes = 0;
    uint32_t flags = 0;
    weft::runtime::Text label;
};

struct weft_view : weft::runtime::Counted {
    weft_buffer* buffer = nullptr;
    weft::runtime::Placement placement;
    weft::runtime::Span span;
};
