#include "interpreter/history.h"

namespace weft::interpreter {
namespace {

constexpr std::array kSlotTouches = {Touch::Write, Touch::Read, Touch::Read, Touch::Atomic, Touch::Atomic};

bool unordered(const Access& earlier, const Access& later) {
    if (earlier.request == 0) return false;
    return earlier.group != later.group || (earlier.phase == later.phase && earlier.thread != later.thread);
}

}  // namespace

History::History(size_t elements) : pages_(elements / kPageElements + 1) {}

const Access* History::record(size_t element, Touch touch, const Access& access) {
    auto& slots = pages_[element / kPageElements];
    const auto entry = [&](size_t slot) -> Access& {
        if (!slots[slot]) slots[slot] = std::make_unique<Page>();
        return (*slots[slot])[element % kPageElements];
    };
    for (size_t slot = 0; slot < kSlots; ++slot) {
        const bool clashes = touch == Touch::Write || touch != kSlotTouches[slot];
        if (clashes && slots[slot] && unordered(entry(slot), access)) return &entry(slot);
    }
    // An access that is ordered before this one is of no more interest. Any other keeps the first slot.
    const size_t first = touch == Touch::Write ? 0 : touch == Touch::Read ? 1 : 3;
    if (!unordered(entry(first), access)) {
        entry(first) = access;
    } else if (entry(first).group == access.group) {
        entry(first + 1) = access;
    }
    return nullptr;
}

void History::clear() {
    for (auto& slots : pages_) slots = {};
}

}  // namespace weft::interpreter
