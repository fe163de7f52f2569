// A group's members take turns in its memory: one may overwrite another whose readers have all run.
#pragma once

#include <algorithm>
#include <vector>

#include "compiler/scalar/type.h"

namespace weft {

/// Takes the members from the last one back. A *position* counts them that way, and the head's is 0.
class SharedSlots {
  public:
    /// Returns the member's slot. `last_reader` is the least position among its readers.
    size_t add(Type type, double bytes, size_t last_reader) {
        auto slot = std::ranges::find_if(
            slots_, [&](const Slot& one) { return one.type == type && one.position < last_reader; });
        if (slot == slots_.end()) slot = slots_.insert(slot, {type});
        slot->bytes = std::max(slot->bytes, bytes);
        slot->position = ++count_;
        return slot - slots_.begin();
    }

    /// Returns a slot that no other member will get.
    size_t add_private() {
        ++count_;
        slots_.push_back({.position = SIZE_MAX});
        return slots_.size() - 1;
    }

    double total_bytes() const {
        double total = 0;
        for (const Slot& slot : slots_) total += slot.bytes;
        return total;
    }

  private:
    struct Slot {
        Type type = Type::F32;
        double bytes = 0;
        size_t position = 0;  ///< Of the earliest member in it.
    };

    std::vector<Slot> slots_;
    size_t count_ = 0;
};

}  // namespace weft
