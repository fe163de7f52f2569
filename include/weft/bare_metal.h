/* What the runtime adds to weft.h when it is built with no operating system. C99; see docs/bare-metal.md. */
#ifndef WEFT_BARE_METAL_H
#define WEFT_BARE_METAL_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "weft_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Arena: an allocator for `weft_instance_desc`, in memory that the caller owns ---- */

typedef struct weft_arena_info {
    uint32_t size;
    size_t used_bytes;   /* By what has not been freed. */
    size_t needed_bytes; /* An arena this long, at the same address, would have served every request granted so far. */
} weft_arena_info;

/* `memory` also holds the arena's own state, and outlives all that is allocated from it. Freed memory is used again. */
WEFT_API weft_status weft_arena_create(void* memory, size_t bytes, weft_allocator* arena, weft_error* error);
WEFT_API void weft_arena_get_info(const weft_allocator* arena, weft_arena_info* info);

/* ---- The firmware may define these in place of the runtime's ---- */

/* weft_get_nanoseconds, of weft_driver.h. The runtime's own always gives 0. */

/* Called while a task waits for another. The runtime's own returns at once: under a scheduler, sleep for a tick. */
WEFT_API void weft_yield(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */
#endif
