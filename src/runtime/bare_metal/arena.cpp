// First fit, from a list of the free stretches in address order. `free` is told the size, so blocks need no header.
#include "runtime/core/error.h"
#include "runtime/core/memory.h"
#include "runtime/core/platform.h"
#include "weft/bare_metal.h"

using namespace weft::runtime;

namespace {

/// It lies at the start of the stretch that it describes.
struct Hole {
    Hole* next;
    uintptr_t end;

    uintptr_t start() const { return reinterpret_cast<uintptr_t>(this); }
};

/// Addresses and sizes are multiples of this, so whatever a block leaves over can hold a `Hole`.
constexpr size_t kGranule = sizeof(Hole);

struct alignas(kGranule) Arena {
    Lock lock;
    Hole* holes = nullptr;
    uintptr_t given = 0;  ///< The caller's address.
    uintptr_t reached = 0;
    size_t used = 0;
};

uintptr_t aligned(uintptr_t value, size_t alignment) { return (value + alignment - 1) & (0 - alignment); }

size_t taken_by(size_t bytes) { return aligned(max<size_t>(bytes, 1), kGranule); }

Hole* make_hole(uintptr_t start, uintptr_t end, Hole* next) {
    return start == end ? next : new (reinterpret_cast<void*>(start)) Hole{next, end};
}

void* allocate(void* context, size_t bytes, size_t alignment) {
    Arena& arena = *static_cast<Arena*>(context);
    const Locked locked(arena.lock);
    for (Hole** link = &arena.holes; *link != nullptr; link = &(*link)->next) {
        const Hole hole = **link;
        const uintptr_t first = (*link)->start();
        const uintptr_t start = aligned(first, alignment);
        if (start < first || start >= hole.end || hole.end - start < bytes) continue;
        const uintptr_t end = start + taken_by(bytes);
        *link = make_hole(first, start, make_hole(end, hole.end, hole.next));
        arena.used += end - start;
        arena.reached = max(arena.reached, end);
        return reinterpret_cast<void*>(start);
    }
    return nullptr;
}

void give_back(void* context, void* memory, size_t bytes) {
    Arena& arena = *static_cast<Arena*>(context);
    const Locked locked(arena.lock);
    auto start = reinterpret_cast<uintptr_t>(memory);
    uintptr_t end = start + taken_by(bytes);
    arena.used -= end - start;
    Hole** link = &arena.holes;
    while (*link != nullptr && (*link)->end < start) link = &(*link)->next;
    Hole* next = *link;
    for (; next != nullptr && next->start() <= end; next = next->next) {
        start = min(start, next->start());
        end = max(end, next->end);
    }
    *link = make_hole(start, end, next);
}

}  // namespace

weft_status weft_arena_create(void* memory, size_t bytes, weft_allocator* result, weft_error* error) {
    if (memory == nullptr || result == nullptr) return null_argument(__func__, error);
    *result = {};
    const auto given = reinterpret_cast<uintptr_t>(memory);
    const uintptr_t start = aligned(given, kGranule) + sizeof(Arena);
    if (bytes < start - given) return out_of_memory(error);
    auto* arena = new (reinterpret_cast<void*>(start - sizeof(Arena))) Arena{.given = given, .reached = start};
    arena->holes = make_hole(start, (given + bytes) & (0 - kGranule), nullptr);
    *result = {arena, allocate, give_back};
    return WEFT_OK;
}

void weft_arena_get_info(const weft_allocator* allocator, weft_arena_info* info) {
    if (allocator == nullptr || allocator->allocate != allocate) return;
    Arena& arena = *static_cast<Arena*>(allocator->context);
    const Locked locked(arena.lock);
    write_sized(info, {.used_bytes = arena.used, .needed_bytes = arena.reached - arena.given});
}
