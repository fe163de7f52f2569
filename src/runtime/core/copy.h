#pragma once

#include "runtime/core/buffer.h"

namespace weft::runtime {

/// Queues a copy between two arrays of one type and shape, in pinned memory on one device, that do not overlap.
/// It allocates nothing.
weft_status copy_within(Access& access, const Memory& destination, const Placement& to, const Memory& source,
                        const Placement& from, weft_error* error);

/// Waits for the work that is queued, and reads one word of pinned memory.
weft_status read_word(const Memory& memory, uint64_t offset, int32_t& word, weft_error* error);

}  // namespace weft::runtime
