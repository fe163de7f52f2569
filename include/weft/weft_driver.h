/* The table that a back end fills in. Pass yours in `weft_instance_desc.drivers`.
 *
 * A built-in driver is a folder, src/runtime/drivers/NAME/, that defines `weft_driver weft::NAME::driver()`. The build
 * finds the folder, includes its `driver.cmake` if there is one, and lists it. It may use the C library and no other.
 *
 * The core has checked all that it can before it calls a driver: shapes, bounds, features, and every limit that
 * `open` reported. It stages awkward and overlapping views. It never hands back an object (`free`, `unload`,
 * `discard`) while queued work may use it, and hands back every one before `close`. The one exception is a wrapped
 * address with no `state`, which may be freed at any time.
 *
 * A device is one queue: each `copy` and `execute` sees all that the earlier ones wrote. Calls on one device never
 * overlap unless the driver says WEFT_DRIVER_CONCURRENT, but they come from any thread. `error` is never NULL.
 * A call that fails leaves nothing behind.
 */
#ifndef WEFT_WEFT_DRIVER_H
#define WEFT_WEFT_DRIVER_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "weft.h"

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__clang__)
#define WEFT_PRINTF(text, first) __attribute__((format(printf, text, first)))
#elif defined(__GNUC__)
#define WEFT_PRINTF(text, first) __attribute__((format(gnu_printf, text, first))) /* Not Microsoft's, under MinGW. */
#else
#define WEFT_PRINTF(text, first)
#endif

/* What `open` is given. It all lives until `close`, but for `native`. */
typedef struct weft_host {
    uint32_t size;
    uint32_t index; /* Of the device. The driver refuses one that it lacks, with WEFT_NOT_FOUND. */
    uint32_t threads;
    const void* native;
    weft_allocator allocator; /* Never zero. Take all host memory from it. */
    weft_thread_pool thread_pool;
    weft_hooks hooks;       /* The core calls `begin` and `end`. */
    const weft_driver* cpu; /* The instance's driver "cpu", for a device that leaves it some steps. May be NULL. */
} weft_host;

/* One allocation. The core fills in `bytes` and `wrapped`, and the driver the rest. It stays at one address. */
typedef struct weft_memory {
    uint64_t bytes; /* For `allocate`, a multiple of 64 and never 0. */
    uint32_t wrapped;
    void* pointer;   /* Its address, on a device that has addresses; else NULL. */
    uint64_t handle; /* Else its VkBuffer, WGPUBuffer or the like. */
    void* state;     /* The driver's own. */
} weft_memory;

/* One end of a copy. */
typedef struct weft_place {
    const weft_memory* memory; /* NULL: the host, where the runs lie packed, in order, from `host` on. */
    void* host;
    uint64_t offset;                /* Of the first run, in `memory`. */
    int64_t strides[WEFT_MAX_RANK]; /* In bytes. A source may have 0, and within the device any sign. */
} weft_place;

/* A grid of contiguous runs, the last axis fastest; a contiguous copy has rank 0. It is never empty, its ends do not
 * overlap (but may lie in one buffer), and nothing in it need be aligned. It must write no other byte. */
typedef struct weft_copy {
    weft_place destination, source;
    uint64_t run_bytes;
    uint32_t rank;
    int64_t extents[WEFT_MAX_RANK];
} weft_copy;

/* A variant's code. All of it lives until `unload`. Step through `modules` and `functions` by their `size`, in a
 * driver that is built apart from the runtime. */
typedef struct weft_code {
    uint32_t size;
    uint32_t module_count, function_count;
    uint32_t subgroup_size;
    weft_features features;
    const char* entry;
    const char* profile;
    const weft_module_info* modules;
    const weft_function_info* functions;
    uint32_t is_linked; /* The bundle was created with WEFT_BUNDLE_LINKED. */
} weft_code;

/* The part of a buffer that an array spans. `memory` is never NULL, even when `bytes` is 0. */
typedef struct weft_binding {
    const weft_memory* memory;
    uint64_t offset; /* Of the first element. It satisfies the variant's layout and `binding_alignment`. */
    uint64_t bytes;  /* From there to the end of the last element. */
} weft_binding;

typedef struct weft_dispatch {
    uint32_t function;
    uint32_t grid[3];             /* Groups: 1 to 2^31 - 1 on each axis. The driver splits what its device cannot. */
    uint32_t shared_bytes;        /* Static and dynamic together. */
    const weft_binding* bindings; /* One for each of the function's buffers. */
    void* const* pointers;        /* The same as addresses, on a device that has them. */
    const int64_t* scalars;       /* One for each of its scalars, with the value in the low bytes. */
} weft_dispatch;

/* An entry's argument, for a driver that runs whole entries rather than dispatches. */
typedef struct weft_argument {
    weft_role role;
    weft_type type;
    uint32_t rank;
    int64_t scalar; /* An integer extended by its sign, a bool as 0 or 1, a float's bits. */
    weft_binding binding;
    void* pointer; /* The first element, on a device that has addresses. */
    int64_t extents[WEFT_MAX_RANK];
    int64_t strides[WEFT_MAX_RANK]; /* In elements; never negative. */
} weft_argument;

/* A variant with its plan evaluated. It lives only during a call: keep copies of what you need later. */
typedef struct weft_work {
    uint32_t size;
    uint32_t dispatch_count; /* Empty grids are left out, so it may be 0. */
    uint32_t argument_count;
    const char* label;
    const weft_code* code;
    void* loaded; /* From `load`. */
    const weft_dispatch* dispatches;
    const weft_argument* arguments;
    /* Never NULL. Once it is not 0, `execute` may give up with WEFT_INTERRUPTED, and needs no message. */
    const volatile uint32_t* interrupt;
} weft_work;

/* Asks `execute` to wait for the work and to report the device's clock, from any origin. */
typedef struct weft_timing {
    uint32_t repeats;      /* Do the work this many times back to back: 1 or more, and 1 with `per_dispatch`. */
    uint32_t per_dispatch; /* Whether to read the clock between dispatches too. */
    uint64_t* nanoseconds; /* The start, then the end of each dispatch (with `per_dispatch`) or of it all. */
} weft_timing;

#define WEFT_DRIVER_CONCURRENT 1U

/* `device`, `loaded` and `prepared` are the driver's own objects. */
struct weft_driver {
    uint32_t size;
    uint32_t flags;
    const char* name;
    void* context;

    /* Fails with WEFT_NOT_FOUND and the reason (no library, no hardware) when it cannot work here. */
    weft_status (*count_devices)(void* context, const weft_allocator* allocator, uint32_t* count, weft_error* error);
    /* `info` arrives zeroed, with `driver` and `target` set to `name`. The core copies its strings. */
    weft_status (*open)(void* context, const weft_host* host, void** device, weft_device_info* info, weft_error* error);
    void (*close)(void* device);

    /* With `wrapped`, `pointer` or `handle` arrives set to the caller's: adopt it, or refuse. */
    weft_status (*allocate)(void* device, weft_memory* memory, weft_error* error);
    void (*free)(void* device, weft_memory* memory); /* Also for wrapped memory, which stays the caller's. */
    /* Within the device it is queued. From the host it returns once that memory may be reused, and to the host once
     * the data has arrived. May be NULL with WEFT_DEVICE_HOST_MEMORY: the core then copies. */
    weft_status (*copy)(void* device, const weft_copy* copy, weft_error* error);

    /* WEFT_UNSUPPORTED makes the core try the next variant, and quote the message if none is left. */
    weft_status (*load)(void* device, const weft_code* code, void** loaded, weft_error* error);
    void (*unload)(void* device, void* loaded);

    /* May be NULL. Called when the arguments have changed, to build descriptors and record commands. The result is
     * executed any number of times, also while an earlier run of it is in flight. */
    weft_status (*prepare)(void* device, const weft_work* work, void** prepared, weft_error* error);
    void (*discard)(void* device, void* prepared);
    /* Queues the dispatches, in order, and should allocate nothing. `timing` is NULL but for a timed run on a device
     * with WEFT_DEVICE_TIMESTAMPS. */
    weft_status (*execute)(void* device, const weft_work* work, void* prepared, const weft_timing* timing,
                           weft_error* error);

    /* Both may be NULL when all work is done by the time that its call returns. `signal` starts all that is queued
     * and gives a ticket for it, never less than an earlier one. `wait` gives WEFT_TIMEOUT, with no message, if that
     * work is unfinished after about `timeout_ns`, which may be 0. */
    weft_status (*signal)(void* device, uint64_t* ticket, weft_error* error);
    weft_status (*wait)(void* device, uint64_t ticket, uint64_t timeout_ns, weft_error* error);

    /* May be NULL. Lends the device's host threads to a copy that the core makes: calls `work` on up to `count` of
     * them, at least once, and returns when all have returned. */
    void (*share)(void* device, void (*work)(void* job, uint32_t index), void* job, uint32_t count);
};

/* Sets the message and returns `status`. Knows %s, %.*s, %%, and %d, %u and %x with l, ll or z. */
WEFT_API weft_status weft_error_set(weft_error* error, weft_status status, const char* format, ...) WEFT_PRINTF(3, 4);

/* Calls `visit` with each run's two offsets, in order, until one fails. A host offset counts from `host`. */
WEFT_API weft_status weft_copy_for_each_run(const weft_copy* copy,
                                            weft_status (*visit)(void* context, uint64_t destination, uint64_t source),
                                            void* context);

/* A monotonic clock on the host. */
WEFT_API uint64_t weft_get_nanoseconds(void);

/* Opens the built-in "recording" driver, which poses as any device. Its memory is the host's, its work finishes
 * only when it is waited for, and its dispatches do nothing. */
typedef struct weft_recording_native {
    uint32_t size;
    const weft_device_info* pose;
    void* context;
    /* Hears of each call as a line that starts with its name in the table: "allocate 4096 bytes". Any status but
     * WEFT_OK makes that call fail, if it can. May be NULL. */
    weft_status (*record)(void* context, const char* line);
} weft_recording_native;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */
#endif
