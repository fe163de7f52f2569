/* Weft's runtime: loads bundles and runs them on any device. C99; docs/runtime.md has the rules in full.
 *
 * Handles    A call that yields a handle gives the caller one reference. `retain` adds one and `release` drops one;
 *            both accept NULL. An object keeps alive what it was made from, and so does work in flight.
 * Structs    One that starts with `size` may grow at its end: zero it, then set `size` to its `sizeof`.
 * Errors     A call that can fail returns a status and, unless `error` is NULL, explains a failure there. A handle
 *            that it should have yielded is then NULL.
 * Threads    Any call may be made on any thread. One invocation serves one thread at a time; all else may be shared.
 * Order      A device does its runs and copies in the order of the calls.
 * Strings    UTF-8. Those passed in are copied; those given out live as long as the handle that was asked.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Windows needs no mark, so one header serves the DLL and the static library. */
#if defined(__GNUC__) && !defined(_WIN32)
#define WEFT_API __attribute__((visibility("default")))
#else
#define WEFT_API
#endif

/* A runtime serves every program built against its own version or an earlier one. */
#define WEFT_ABI_VERSION 1U
#define WEFT_MAX_RANK 8
#define WEFT_NONE 0xFFFFFFFFU /* No index. */
#define WEFT_FOREVER UINT64_MAX

typedef struct weft_instance weft_instance;
typedef struct weft_bundle weft_bundle;
typedef struct weft_device weft_device;
typedef struct weft_buffer weft_buffer;
typedef struct weft_view weft_view;
typedef struct weft_program weft_program;
typedef struct weft_invocation weft_invocation;
typedef struct weft_fence weft_fence;
typedef struct weft_driver weft_driver; /* In weft_driver.h. */

typedef uint32_t weft_status;
#define WEFT_OK 0U
#define WEFT_INVALID_ARGUMENT 1U
#define WEFT_INVALID_BUNDLE 2U
#define WEFT_NOT_FOUND 3U   /* No such driver, device, entry or parameter. */
#define WEFT_UNSUPPORTED 4U /* A valid request that this device cannot serve. */
#define WEFT_OUT_OF_MEMORY 5U
#define WEFT_DESTROYED 6U
#define WEFT_TIMEOUT 7U
#define WEFT_DEVICE_ERROR 8U /* The device or its library failed, or stopped the program. */
#define WEFT_INTERRUPTED 9U  /* See `weft_invocation_set_interrupt`. */

typedef struct weft_error {
    char message[2048];
} weft_error;

typedef uint32_t weft_type;
#define WEFT_BOOL 0U /* One byte, 0 or 1. */
#define WEFT_I8 1U
#define WEFT_I16 2U
#define WEFT_I32 3U
#define WEFT_I64 4U
#define WEFT_U8 5U
#define WEFT_U16 6U
#define WEFT_U32 7U
#define WEFT_U64 8U
#define WEFT_F16 9U
#define WEFT_BF16 10U
#define WEFT_F32 11U
#define WEFT_F64 12U

typedef uint32_t weft_role;
#define WEFT_SCALAR 0U
#define WEFT_INPUT 1U
#define WEFT_OUTPUT 2U
#define WEFT_INOUT 3U

typedef uint32_t weft_format;
#define WEFT_FORMAT_SOURCE 0U
#define WEFT_FORMAT_X86_64 1U
#define WEFT_FORMAT_AARCH64 2U
#define WEFT_FORMAT_PTX 3U
#define WEFT_FORMAT_SPIRV 4U
#define WEFT_FORMAT_WGSL 5U
#define WEFT_FORMAT_WASM 6U
#define WEFT_FORMAT_THUMB 7U
#define WEFT_FORMAT_ETHOSU 8U

/* What a variant needs, or a device has. */
typedef uint64_t weft_features;
#define WEFT_FEATURE_FLOAT16 (UINT64_C(1) << 0)
#define WEFT_FEATURE_FLOAT64 (UINT64_C(1) << 1)
#define WEFT_FEATURE_INT64 (UINT64_C(1) << 2)
#define WEFT_FEATURE_NARROW_STORAGE (UINT64_C(1) << 3)
#define WEFT_FEATURE_FLOAT_ATOMIC_ADD (UINT64_C(1) << 4)
#define WEFT_FEATURE_SUBGROUPS (UINT64_C(1) << 5)
#define WEFT_FEATURE_STRICT_FLOAT (UINT64_C(1) << 6)
#define WEFT_FEATURE_BUFFER_ADDRESSES (UINT64_C(1) << 7)
#define WEFT_FEATURE_COOPERATIVE_MATRICES (UINT64_C(1) << 8)
#define WEFT_FEATURE_LARGE_GROUPS (UINT64_C(1) << 9)
#define WEFT_FEATURE_FULL_SUBGROUPS (UINT64_C(1) << 10)
#define WEFT_FEATURE_X86_V2 (UINT64_C(1) << 32)
#define WEFT_FEATURE_X86_V3 (UINT64_C(1) << 33)
#define WEFT_FEATURE_X86_V4 (UINT64_C(1) << 34)
#define WEFT_FEATURE_X86_VNNI (UINT64_C(1) << 35)
#define WEFT_FEATURE_NEON (UINT64_C(1) << 40)
#define WEFT_FEATURE_HELIUM (UINT64_C(1) << 41)
#define WEFT_FEATURE_INTERRUPT (UINT64_C(1) << 47) /* CPU code that reads the flag which interrupts it. */
#define WEFT_FEATURE_SM70 (UINT64_C(1) << 48)
#define WEFT_FEATURE_SM80 (UINT64_C(1) << 49)
#define WEFT_FEATURE_SM90 (UINT64_C(1) << 50)
#define WEFT_FEATURE_SM90A (UINT64_C(1) << 51) /* Exactly 9.0. */

typedef void (*weft_proc)(void);

WEFT_API uint32_t weft_get_version(void);
/* Any function of this header or of weft_driver.h; NULL if this runtime lacks it. */
WEFT_API weft_proc weft_get_proc_address(const char* name);
/* These give NULL, or 0, for a value that this runtime does not know. `feature` is one bit. */
WEFT_API const char* weft_status_name(weft_status status);
WEFT_API const char* weft_type_name(weft_type type);
WEFT_API uint32_t weft_type_size(weft_type type);
WEFT_API const char* weft_format_name(weft_format format);
WEFT_API const char* weft_feature_name(weft_features feature);

/* ---- Instance: an allocator and a list of drivers ---- */

/* Supplies all host memory, CPU buffers included, on any thread. `alignment` is a power of two. */
typedef struct weft_allocator {
    void* context;
    void* (*allocate)(void* context, size_t bytes, size_t alignment); /* NULL when there is none left. */
    void (*free)(void* context, void* memory, size_t bytes);
} weft_allocator;

typedef struct weft_instance_desc {
    uint32_t size;
    uint32_t driver_count;
    const weft_driver* const* drivers; /* Join the built-in ones, or replace them by name. Must outlive the instance. */
    weft_allocator allocator;          /* Zero: the C library's. */
} weft_instance_desc;

/* `desc` may be NULL. Loads no device library. */
WEFT_API weft_status weft_instance_create(const weft_instance_desc* desc, weft_instance** instance, weft_error* error);
WEFT_API void weft_instance_retain(weft_instance* instance);
WEFT_API void weft_instance_release(weft_instance* instance);
/* NULL past the last one. */
WEFT_API const char* weft_instance_get_driver_name(const weft_instance* instance, uint32_t index);
/* Fails with the reason when the driver cannot work on this machine. */
WEFT_API weft_status weft_instance_count_devices(weft_instance* instance, const char* driver, uint32_t* count,
                                                 weft_error* error);

/* ---- Bundle: validated bytes, and what they say, with no device ---- */

#define WEFT_BUNDLE_BORROW 1U /* Read the bytes in place. They are aligned to 8 and outlive the bundle. */
/* With WEFT_BUNDLE_BORROW: they lie among the program's code, aligned to 64, so the CPU runs them there and maps none.
 */
#define WEFT_BUNDLE_LINKED 2U

typedef struct weft_fingerprint {
    uint8_t bytes[32];
} weft_fingerprint;

typedef struct weft_bundle_info {
    uint32_t size;
    uint32_t format_version;
    uint32_t entry_count;
    weft_fingerprint fingerprint;
    uint64_t weight_bytes;    /* 0 if it has no constants. */
    const char* weights_file; /* The name of the file beside it that holds them, or "". */
} weft_bundle_info;

typedef struct weft_entry_info {
    uint32_t size;
    uint32_t version;
    const char* name;
    uint32_t parameter_count, dimension_count, variant_count;
    weft_fingerprint fingerprint; /* Of its shape family. */
} weft_entry_info;

typedef struct weft_extent_info {
    const char* text;   /* As the signature spells it. */
    int64_t constant;   /* -1 unless it is the same in every call. */
    uint32_t dimension; /* WEFT_NONE unless it is exactly one dimension. */
} weft_extent_info;

typedef struct weft_parameter_info {
    uint32_t size;
    weft_role role;
    const char* name;
    weft_type type;
    uint32_t rank;
    weft_extent_info extents[WEFT_MAX_RANK];
    float scale; /* Unless it is 0, an element q stands for scale * (q - zero_point). Imported models have it. */
    int32_t zero_point;
} weft_parameter_info;

typedef struct weft_dimension_info {
    uint32_t size;
    uint32_t parameter, axis; /* Where it takes its value. */
    const char* name;
} weft_dimension_info;

typedef struct weft_variant_info {
    uint32_t size;
    uint32_t subgroup_size; /* 0: any. */
    const char* target;
    const char* profile;
    weft_features features;
    uint32_t module_count, function_count, dispatch_count, scratch_count;
    weft_fingerprint fingerprint;
} weft_variant_info;

typedef struct weft_module_info {
    uint32_t size;
    weft_format format;
    const void* bytes; /* Aligned to 8, and followed by a zero byte, so that text is a C string. */
    size_t byte_count;
    weft_fingerprint fingerprint;
} weft_module_info;

typedef struct weft_function_info {
    uint32_t size;
    uint32_t module;
    const char* name;  /* The entry point's symbol. */
    const char* label; /* For people: what it computes. */
    uint32_t code_offset;
    uint32_t group[3];
    uint32_t buffer_count, scalar_count;
    const uint8_t* buffer_written; /* 0 or 1 for each buffer. */
    const uint8_t* scalar_types;   /* A `weft_type` for each scalar. */
    uint32_t static_shared_bytes, dynamic_shared_count;
    const uint32_t* dynamic_shared; /* Two words for each array: the scalar that counts it, its element's bytes. */
    const void* driver_data;        /* Aligned to 8. */
    size_t driver_data_bytes;
} weft_function_info;

/* A scalar, held in `i`, `u` or `f` as its type is signed, unsigned or bool, or floating. It is converted to its
 * parameter's type: an integer must fit, and only an integer can become one. */
typedef union weft_value {
    int64_t i;
    uint64_t u;
    double f;
} weft_value;

/* An argument without its data. */
typedef struct weft_shape {
    weft_type type;
    uint32_t rank;
    int64_t extents[WEFT_MAX_RANK];
    weft_value value; /* Of a scalar. */
} weft_shape;

WEFT_API weft_status weft_bundle_create(weft_instance* instance, const void* bytes, size_t byte_count, uint32_t flags,
                                        weft_bundle** bundle, weft_error* error);
WEFT_API void weft_bundle_retain(weft_bundle* bundle);
WEFT_API void weft_bundle_release(weft_bundle* bundle);
/* A NULL name means the only entry, not counting one for its regions. */
WEFT_API weft_status weft_bundle_find_entry(const weft_bundle* bundle, const char* name, uint32_t* entry,
                                            weft_error* error);
WEFT_API weft_status weft_bundle_find_parameter(const weft_bundle* bundle, uint32_t entry, const char* name,
                                                uint32_t* parameter, weft_error* error);
WEFT_API void weft_bundle_get_info(const weft_bundle* bundle, weft_bundle_info* info);
/* These fail only with WEFT_NOT_FOUND, for an index past the end. */
WEFT_API weft_status weft_bundle_get_entry(const weft_bundle* bundle, uint32_t entry, weft_entry_info* info);
WEFT_API weft_status weft_bundle_get_parameter(const weft_bundle* bundle, uint32_t entry, uint32_t parameter,
                                               weft_parameter_info* info);
WEFT_API weft_status weft_bundle_get_dimension(const weft_bundle* bundle, uint32_t entry, uint32_t dimension,
                                               weft_dimension_info* info);
WEFT_API weft_status weft_bundle_get_variant(const weft_bundle* bundle, uint32_t entry, uint32_t variant,
                                             weft_variant_info* info);
WEFT_API weft_status weft_bundle_get_module(const weft_bundle* bundle, uint32_t entry, uint32_t variant,
                                            uint32_t module_index, weft_module_info* info);
WEFT_API weft_status weft_bundle_get_function(const weft_bundle* bundle, uint32_t entry, uint32_t variant,
                                              uint32_t function, weft_function_info* info);
/* Checks a call and completes it. `shapes` has one item for each parameter, and the scalars are always given.
 * With `dimensions` NULL, the inputs and inouts are given too and the outputs are filled in. Otherwise `dimensions`
 * has a value for each dimension, and every array is filled in. */
WEFT_API weft_status weft_bundle_infer_shapes(const weft_bundle* bundle, uint32_t entry, const int64_t* dimensions,
                                              weft_shape* shapes, weft_error* error);

/* A box of indices in an array. */
typedef struct weft_region {
    int64_t begin[WEFT_MAX_RANK];
    int64_t extents[WEFT_MAX_RANK];
} weft_region;

/* Tells which part of each input some parts of the outputs need. `entry` is "NAME/region", which a bundle built with
 * regions has beside each pipeline NAME. `shapes` and `regions` have one item for each parameter of NAME: `shapes` is
 * the whole call, as `weft_bundle_infer_shapes` completes it; the outputs' regions are given, and the inputs' filled
 * in. An axis whose extent is a constant up to 16 is never cut, so an output's region is widened there. */
WEFT_API weft_status weft_bundle_infer_regions(const weft_bundle* bundle, uint32_t entry, const weft_shape* shapes,
                                               weft_region* regions, weft_error* error);

/* ---- Device ---- */

/* The caller's own threads, in place of the CPU driver's. `run` calls `work(job, i)` once for each i below `count`,
 * which is at most `threads`, in any order and on any threads, and returns when all have returned. */
typedef struct weft_thread_pool {
    void* context;
    void (*run)(void* context, void (*work)(void* job, uint32_t index), void* job, uint32_t count);
    uint32_t threads;
} weft_thread_pool;

/* Each may be NULL, and may be called on any thread. They must not call the runtime. */
typedef struct weft_hooks {
    void* context;
    void (*begin)(void* context, const char* label); /* Around the submission of each run. */
    void (*end)(void* context, const char* label, weft_status status);
    void (*print)(void* context, const char* line); /* A kernel's `print`, with no newline. NULL: standard output. */
} weft_hooks;

/* The caller's own objects, for `weft_device_desc.native`. They must outlive the device. */
typedef struct weft_cuda_native {
    uint32_t size;
    void* context; /* CUcontext. NULL: the primary context of the device named. */
    void* stream;  /* CUstream. NULL: the default stream. */
    /* Unless NULL, it is asked on the calling thread for the stream of each run, copy and fence, in place of `stream`.
     * Work is then in order within each stream, and the order between streams is the caller's business. */
    void* (*current_stream)(void* stream_context);
    void* stream_context;
} weft_cuda_native;

typedef struct weft_vulkan_native {
    uint32_t size;
    uint32_t queue_family;
    void* instance;         /* VkInstance */
    void* physical_device;  /* VkPhysicalDevice */
    void* device;           /* VkDevice */
    void* queue;            /* VkQueue, which nobody else uses during a call of the runtime. */
    weft_features features; /* Those that `device` was created with. */
} weft_vulkan_native;

typedef struct weft_webgpu_native {
    uint32_t size;
    void* instance; /* WGPUInstance */
    void* device;   /* WGPUDevice */
    void* library;  /* The `dlopen` handle or HMODULE that they came from. NULL: the one that the driver finds. */
} weft_webgpu_native;

typedef struct weft_device_desc {
    uint32_t size;
    uint32_t threads;   /* For the CPU. 0: as many as this process may use. */
    const char* name;   /* A driver, and perhaps an index: "cpu", "cuda:1". Or "best". */
    const char* label;  /* Shown in errors, like every label. May be NULL. */
    const void* native; /* The driver's `weft_*_native`, or NULL. */
    weft_thread_pool thread_pool;
    weft_hooks hooks;
    /* "best" is the first of CUDA, Vulkan and WebGPU that is not emulated, or else the CPU. Unless this is NULL, it
     * passes over those for which this bundle has no code, and takes an NPU, or last an emulated device, that has. */
    const weft_bundle* bundle;
} weft_device_desc;

#define WEFT_DEVICE_HOST_MEMORY 1U /* Its buffers are ordinary memory, and its work is done when the call returns. */
#define WEFT_DEVICE_TIMESTAMPS 2U  /* It times work by its own clock, and dispatch by dispatch. */
#define WEFT_DEVICE_SOFTWARE 4U    /* A GPU interface that the CPU emulates. */
#define WEFT_DEVICE_WHOLE_BUFFER_HAZARDS 8U /* A buffer that one argument writes can serve no other directly. */

/* A limit of 0 means none. */
typedef struct weft_device_info {
    uint32_t size;
    uint32_t flags;
    const char* driver;
    const char* target; /* The variants that it runs. */
    const char* name;   /* The model. */
    const void* native; /* The driver's `weft_*_native`, or NULL. */
    weft_features features;
    uint32_t compute_units; /* Threads or multiprocessors. */
    uint32_t subgroup_size; /* 0: unknown, or the code's own choice. */
    uint32_t max_group_threads;
    uint32_t max_group_size[3];
    uint32_t max_shared_bytes;
    uint32_t binding_alignment; /* Of an argument's offset in its buffer. Other views are staged. */
    uint64_t max_binding_bytes; /* Of the span of one argument or scratch buffer. */
    uint64_t max_buffer_bytes;
    uint64_t memory_bytes; /* 0: unknown. */
} weft_device_info;

WEFT_API weft_status weft_device_open(weft_instance* instance, const weft_device_desc* desc, weft_device** device,
                                      weft_error* error);
WEFT_API void weft_device_retain(weft_device* device);
WEFT_API void weft_device_release(weft_device* device);
/* Waits for its work, then frees it and all that lives on it. Handles stay valid; using one gives WEFT_DESTROYED. */
WEFT_API void weft_device_destroy(weft_device* device);
WEFT_API void weft_device_get_info(const weft_device* device, weft_device_info* info);
/* Waits for all work so far. */
WEFT_API weft_status weft_device_finish(weft_device* device, weft_error* error);

/* ---- Fence: a point in a device's work ---- */

WEFT_API weft_status weft_fence_create(weft_device* device, weft_fence** fence, weft_error* error);
WEFT_API void weft_fence_retain(weft_fence* fence);
WEFT_API void weft_fence_release(weft_fence* fence);
/* Waits for the last run or copy that was given this fence. A timeout of 0 only asks. */
WEFT_API weft_status weft_fence_wait(weft_fence* fence, uint64_t timeout_ns, weft_error* error);

/* ---- Buffer: bytes on a device ---- */

#define WEFT_BUFFER_READ_ONLY 1U

typedef struct weft_buffer_desc {
    uint32_t size;
    uint32_t flags;
    uint64_t bytes;
    const char* label;
    /* The caller's memory, for `weft_buffer_wrap`. */
    void* pointer;                  /* A host or CUDA address. */
    uint64_t handle;                /* A VkBuffer or WGPUBuffer. */
    void (*release)(void* context); /* Called once when a wrapped buffer is no longer used. May be NULL. */
    void* release_context;
} weft_buffer_desc;

/* Gives a bundle the weights that `weights_file` names, before any program is made of it. Of `weights` it takes
 * `pointer`, `bytes` and `release`, which is called when the bundle ends. A CPU reads them in place if they are aligned
 * to 64, as a mapped file is. */
WEFT_API weft_status weft_bundle_set_weights(weft_bundle* bundle, const weft_buffer_desc* weights, weft_error* error);

/* The contents start undefined, aligned to 64 bytes or more (256 on GPUs). */
WEFT_API weft_status weft_buffer_create(weft_device* device, const weft_buffer_desc* desc, weft_buffer** buffer,
                                        weft_error* error);
WEFT_API weft_status weft_buffer_wrap(weft_device* device, const weft_buffer_desc* desc, weft_buffer** buffer,
                                      weft_error* error);
WEFT_API void weft_buffer_retain(weft_buffer* buffer);
WEFT_API void weft_buffer_release(weft_buffer* buffer);
/* Frees the memory once the work in flight is done with it. Later use gives WEFT_DESTROYED. */
WEFT_API void weft_buffer_destroy(weft_buffer* buffer);
/* Fills in `flags`, `bytes`, `label`, and `pointer` or `handle`. */
WEFT_API weft_status weft_buffer_get_info(weft_buffer* buffer, weft_buffer_desc* info, weft_error* error);

/* ---- View: an array in a buffer. It never changes ---- */

typedef struct weft_view_desc {
    uint32_t size;
    weft_type type;
    uint32_t rank;
    uint64_t offset;        /* Of the element at index 0, in bytes: a multiple of the element's size. */
    const int64_t* extents; /* Any may be 0. */
    const int64_t* strides; /* In elements, of any sign. NULL: packed, with the last axis fastest. */
} weft_view_desc;

WEFT_API weft_status weft_view_create(weft_buffer* buffer, const weft_view_desc* desc, weft_view** view,
                                      weft_error* error);
/* A packed array in a new buffer. */
WEFT_API weft_status weft_view_allocate(weft_device* device, weft_type type, uint32_t rank, const int64_t* extents,
                                        weft_view** view, weft_error* error);
/* Keeps `extent` indices of `axis`: `start`, `start + step` and so on. */
WEFT_API weft_status weft_view_crop(weft_view* view, uint32_t axis, int64_t start, int64_t extent, int64_t step,
                                    weft_view** cropped, weft_error* error);
/* Drops `axis`, at `index`. */
WEFT_API weft_status weft_view_slice(weft_view* view, uint32_t axis, int64_t index, weft_view** sliced,
                                     weft_error* error);
WEFT_API void weft_view_retain(weft_view* view);
WEFT_API void weft_view_release(weft_view* view);
WEFT_API void weft_view_get_info(const weft_view* view, weft_view_desc* info);
/* Borrowed: the caller gets no reference. */
WEFT_API weft_buffer* weft_view_get_buffer(const weft_view* view);
/* From and to a packed host array of exactly the view's size. They are done with it when they return. */
WEFT_API weft_status weft_view_write(weft_view* view, const void* data, size_t bytes, weft_error* error);
WEFT_API weft_status weft_view_read(weft_view* view, void* data, size_t bytes, weft_error* error);
/* Between views of one type and shape, which may overlap. Within a device it is queued; across devices it waits for
 * the source. `fence` is NULL or belongs to the destination's device. */
WEFT_API weft_status weft_view_copy(weft_view* destination, weft_view* source, weft_fence* fence, weft_error* error);

/* ---- Program: a bundle on a device. A variant's code is loaded when a call first chooses it ---- */

WEFT_API weft_status weft_program_create(weft_device* device, weft_bundle* bundle, const char* label,
                                         weft_program** program, weft_error* error);
/* The same from a bundle's bytes and a device's name, such as "best", with an instance and a device of its own. */
WEFT_API weft_status weft_program_open(const char* device, const void* bytes, size_t byte_count, uint32_t flags,
                                       weft_program** program, weft_error* error);
/* Borrowed: the caller gets no reference. */
WEFT_API weft_device* weft_program_get_device(const weft_program* program);
WEFT_API weft_bundle* weft_program_get_bundle(const weft_program* program);
WEFT_API void weft_program_retain(weft_program* program);
WEFT_API void weft_program_release(weft_program* program);

/* ---- Invocation: one entry and its arguments, to be run many times ---- */

typedef struct weft_invocation_info {
    uint32_t size;
    uint32_t variant;
    uint32_t dispatch_count; /* Those with any work. Of a loop that data ends, only the first few turns count. */
    uint32_t staged_count;   /* Arguments that go through a packed copy. */
    uint64_t scratch_bytes;  /* What an arena must hold, those copies included. */
    uint32_t waits;          /* Whether it has such a loop, so that a run waits for the device now and then. */
} weft_invocation_info;

/* One dispatch, in nanoseconds from the start of its run. */
typedef struct weft_span {
    const char* label;
    uint64_t begin_ns, end_ns;
    uint32_t grid[3], group[3];
} weft_span;

WEFT_API weft_status weft_invocation_create(weft_program* program, uint32_t entry, const char* label,
                                            weft_invocation** invocation, weft_error* error);
WEFT_API void weft_invocation_retain(weft_invocation* invocation);
WEFT_API void weft_invocation_release(weft_invocation* invocation);
/* Arguments stay until they are set again, which does not disturb a run in flight. They may overlap: a run acts as
 * if it copied each one first, and at its end wrote the outputs and inouts back in order. NULL unsets a view. */
WEFT_API weft_status weft_invocation_set_view(weft_invocation* invocation, uint32_t parameter, weft_view* view,
                                              weft_error* error);
WEFT_API weft_status weft_invocation_set_scalar(weft_invocation* invocation, uint32_t parameter, weft_type type,
                                                weft_value value, weft_error* error);
/* For an invocation of "NAME/region": sets its scalars from `shapes`, and says which region of its whole array each
 * view holds. Both are as `weft_bundle_infer_regions` leaves them, but an input may hold more than is needed. */
WEFT_API weft_status weft_invocation_set_regions(weft_invocation* invocation, const weft_shape* shapes,
                                                 const weft_region* regions, weft_error* error);
/* Takes all scratch from `arena`, which is aligned like a created buffer. NULL: the invocation allocates its own. */
WEFT_API weft_status weft_invocation_set_scratch(weft_invocation* invocation, weft_buffer* arena, weft_error* error);
/* A run that finds `*flag` other than 0 ends early with WEFT_INTERRUPTED, and leaves its outputs and inouts undefined.
 * Any thread or signal handler may set the flag, but it must stay set until the runs that watch it have returned.
 * The CPU stops in the middle of its work; other devices finish a run that has begun. NULL watches nothing. */
WEFT_API weft_status weft_invocation_set_interrupt(weft_invocation* invocation, const volatile uint32_t* flag,
                                                   weft_error* error);
/* Fills every inout array with zeros, which puts a model's state back to its start. One that has not been given is
 * allocated first. The invocation then keeps it until another view is set: NULL does not unset it. */
WEFT_API weft_status weft_invocation_reset(weft_invocation* invocation, weft_error* error);
/* Checks the arguments, and chooses and loads a variant, as the next run would. Allocates no scratch. */
WEFT_API weft_status weft_invocation_plan(weft_invocation* invocation, weft_invocation_info* info, weft_error* error);
/* Queues one run. `fence` may be NULL. With the same arguments as the last time it allocates nothing. */
WEFT_API weft_status weft_invocation_run(weft_invocation* invocation, weft_fence* fence, weft_error* error);
/* Runs once on packed host arrays, and waits. `shapes` and `arrays` have one item for each parameter, and the arrays of
 * outputs and inouts are written. Unless `dimensions` is NULL, it fills in the arrays' shapes from those, as
 * `weft_bundle_infer_shapes` does. The CPU uses the arrays where they lie; a GPU gets copies. It leaves no view set. */
WEFT_API weft_status weft_invocation_call(weft_invocation* invocation, const int64_t* dimensions, weft_shape* shapes,
                                          const void* const* arrays, weft_error* error);
/* Runs `repeats` times back to back, waits, and gives the time of all their dispatches together. */
WEFT_API weft_status weft_invocation_time(weft_invocation* invocation, uint32_t repeats, uint64_t* nanoseconds,
                                          weft_error* error);
/* Runs once, waits, and fills one span for each dispatch. Needs WEFT_DEVICE_TIMESTAMPS. */
WEFT_API weft_status weft_invocation_trace(weft_invocation* invocation, weft_span* spans, uint32_t capacity,
                                           weft_error* error);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */
#endif
