#include "ethosu_sim/copies.h"

#include <string.h>

#include <algorithm>

namespace weft::ethosu_sim {
namespace {

uintptr_t address(const uint8_t* bytes) { return reinterpret_cast<uintptr_t>(bytes); }

}  // namespace

void PendingCopies::Copy::make() const { memmove(to, from, size); }

PendingCopies::~PendingCopies() {
    for (int i = 0; i < count_; ++i) copies_[i].make();
}

void PendingCopies::keep(const Copy& copy) {
    if (copy.size == 0) return;
    if (count_ == kCapacity) {  // The smallest is the likeliest to be a leftover.
        Copy& smallest = *std::min_element(copies_, copies_ + count_, [](auto& a, auto& b) { return a.size < b.size; });
        smallest.make();
        smallest = copies_[--count_];
    }
    copies_[count_++] = copy;
}

void PendingCopies::cut(const uint8_t* bytes, size_t size, bool writes) {
    Copy before{}, after{};
    for (int i = count_ - 1; i >= 0; --i) {
        const Copy copy = copies_[i];
        const uintptr_t start = address(copy.to);
        const uintptr_t begin = std::max(address(bytes), start),
                        end = std::min(address(bytes) + size, start + copy.size);
        if (begin >= end) continue;
        if (writes) copy.part(begin - start, end - start).make();
        if (begin > start) before = copy.part(0, begin - start);
        if (end < start + copy.size) after = copy.part(end - start, copy.size);
        copies_[i] = copies_[--count_];
    }
    keep(before);
    keep(after);
}

void PendingCopies::add(uint8_t* to, const uint8_t* constants, size_t size) {
    cut(to, size, false);
    keep({to, constants, size});
}

const uint8_t* PendingCopies::source_of(const uint8_t* bytes, size_t size) const {
    for (int i = 0; i < count_; ++i) {
        const Copy& copy = copies_[i];
        const uintptr_t offset = address(bytes) - address(copy.to);
        if (offset < copy.size && size <= copy.size - offset) return copy.from + offset;
    }
    return nullptr;
}

}  // namespace weft::ethosu_sim
