/* Weft's driver for Arm Ethos-U NPUs, in libweft_ethosu. It runs the bundles of `weft import`; docs/ethosu.md has more.
 *
 * On Linux the runtime finds this library by itself when "ethosu" or "ethosu-sim" is opened. Firmware, and any program
 * that links the library statically, passes one of the drivers below in `weft_instance_desc.drivers`.
 */
#ifndef WEFT_WEFT_ETHOSU_H
#define WEFT_WEFT_ETHOSU_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "weft_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* "ethosu-sim": the simulator. */
WEFT_API const weft_driver* weft_ethosu_sim_driver(void);
/* "ethosu", through Linux's accel interface. Only on Linux. */
WEFT_API const weft_driver* weft_ethosu_linux_driver(void);
/* "ethosu", through Arm's core driver, which the firmware links and starts with `ethosu_init`. Only in the static
 * library. */
WEFT_API const weft_driver* weft_ethosu_cortex_m_driver(void);

typedef uint32_t weft_ethosu_phase;
#define WEFT_ETHOSU_COPY_IN 0U /* Of one input. */
#define WEFT_ETHOSU_NPU 1U
#define WEFT_ETHOSU_COPY_OUT 2U /* Of one output. */
#define WEFT_ETHOSU_CPU 3U      /* One kernel of a mixed entry. */

/* What one operation of the simulator wrote. It lives only during the call that reports it. */
typedef struct weft_ethosu_layer {
    uint32_t size;
    weft_type type;
    const char* operation; /* Such as "conv" or "max_pool". */
    int64_t extents[3];    /* Height, width and depth. */
    const void* data;      /* Packed. */
} weft_ethosu_layer;

/* For `weft_device_desc.native`. Any field but `size` may be zero. */
typedef struct weft_ethosu_native {
    uint32_t size;
    /* The one configuration to accept, such as "ethos-u55-128". NULL: the hardware's; on the simulator, any. */
    const char* npu;
    /* Aligned to 16, and the device's until it is closed. NULL: it comes from the allocator. */
    void* fast_scratch;
    size_t fast_scratch_bytes;
    void* context;
    /* Around each phase of a run. They must not call the runtime. */
    void (*begin)(void* context, weft_ethosu_phase phase);
    void (*end)(void* context, weft_ethosu_phase phase, weft_status status);
    /* On the simulator, after each operation but a DMA. */
    void (*layer)(void* context, const weft_ethosu_layer* layer);
    /* On Cortex-M, these replace the maintenance of the processor's own data cache. */
    void (*clean_cache)(void* context, const void* start, size_t bytes);
    void (*invalidate_cache)(void* context, void* start, size_t bytes);
    /* On the simulator, at each run whose result is approximate. NULL: standard error, where there is one. */
    void (*warn)(void* context, const char* message);
} weft_ethosu_native;

/* ---- Platforms: how a command stream reaches an NPU. Only a new port needs this part ---- */

/* The constants, the scratch, the fast scratch, and in some models the inputs and the outputs. */
#define WEFT_ETHOSU_REGIONS 5U

/* An NPU as its registers of these names describe it. */
typedef struct weft_ethosu_npu {
    uint32_t config, id;
} weft_ethosu_npu;

/* A compile spec of an ExecuTorch delegate. */
typedef struct weft_ethosu_spec {
    const char* key;
    const void* value;
    size_t value_bytes;
} weft_ethosu_spec;

/* A command stream that suits the NPU and stays inside its regions. It lives, at one address, until `unload`. */
typedef struct weft_ethosu_model {
    uint32_t size;
    uint32_t spec_count;
    const weft_ethosu_spec* specs;
    weft_ethosu_npu npu; /* What it was compiled for. */
    const void* payload; /* A COP1 header, and then the commands. */
    size_t payload_bytes;
    const void* commands;
    size_t command_bytes;
    size_t region_bytes[WEFT_ETHOSU_REGIONS];
    /* Region 0 arrives set. `load` may set any region to memory of its own. The driver sets the others before each
     * `run`, aligned to 16. */
    void* regions[WEFT_ETHOSU_REGIONS];
    void* state; /* The platform's own. */
    /* Region 5, which keeps its bytes from run to run. `load` may set it like the others. */
    void* persistent;
    size_t persistent_bytes;
} weft_ethosu_model;

/* The platform supplies fast scratch itself, and ignores the caller's. */
#define WEFT_ETHOSU_OWN_FAST_SCRATCH 1U
/* The platform passes `persistent` to the NPU. Without this it is given no model that has that region. */
#define WEFT_ETHOSU_PERSISTENT 2U

/* The rules of `weft_driver` hold here too. */
typedef struct weft_ethosu_platform {
    uint32_t size;
    uint32_t flags;
    const char* name; /* Of the driver. */
    void* context;
    weft_status (*count_devices)(void* context, const weft_allocator* allocator, uint32_t* count, weft_error* error);
    /* `native` is never NULL, and lives until `close`. Leaving `npu` zero accepts every configuration. */
    weft_status (*open)(void* context, const weft_host* host, const weft_ethosu_native* native, void** device,
                        weft_ethosu_npu* npu, weft_error* error);
    void (*close)(void* device);
    weft_status (*load)(void* device, weft_ethosu_model* model, weft_error* error);
    void (*unload)(void* device, weft_ethosu_model* model);
    /* Returns when the NPU has stopped and the CPU can see what it wrote. */
    weft_status (*run)(void* device, const weft_ethosu_model* model, weft_error* error);
} weft_ethosu_platform;

/* Fills in `driver`, whose `size` is set. `platform` must outlive the instance. */
WEFT_API void weft_ethosu_make_driver(const weft_ethosu_platform* platform, weft_driver* driver);

/* ---- Streams: ExecuTorch's `vela_bin_stream`, run as it is, with no bundle, no instance and no heap ---- */

/* For one thread at a time. */
typedef struct weft_ethosu_stream weft_ethosu_stream;

/* Returns an external block, which must outlive the stream, and sets `bytes`; or NULL. `key` has no final zero. */
typedef const void* (*weft_ethosu_find)(void* context, const char* key, size_t key_bytes, size_t* bytes);

typedef struct weft_ethosu_stream_desc {
    uint32_t size;
    uint32_t device;                  /* Among the driver's. */
    const weft_driver* driver;        /* One of this header's, or one that `weft_ethosu_make_driver` filled in. */
    const weft_ethosu_native* native; /* May be NULL. */
    weft_allocator allocator;         /* For what lasts as long as the stream. */
    /* These and the specs are read in place, and outlive the stream. Hardware wants the bytes aligned to 16. */
    const void* bytes;
    size_t byte_count;
    uint32_t spec_count;
    const weft_ethosu_spec* specs;
    weft_ethosu_find find; /* May be NULL. It is called only during the load. */
    void* find_context;
} weft_ethosu_stream_desc;

#define WEFT_ETHOSU_SCRATCH_ALIGNMENT 64U

typedef struct weft_ethosu_stream_info {
    uint32_t size;
    uint32_t input_count, output_count;
    const char* npu;           /* That it was compiled for, such as "ethos-u55-128". */
    size_t scratch_bytes;      /* For the calls below. It holds the fast scratch too, unless that lies elsewhere. */
    size_t fast_scratch_bytes; /* What `weft_ethosu_native.fast_scratch` needs, if it is given. */
    size_t persistent_bytes;   /* Of the state that it keeps between runs. */
} weft_ethosu_stream_info;

/* A packed array of integers or bools. */
typedef struct weft_ethosu_tensor {
    uint32_t size;
    weft_type type;
    uint32_t rank;
    const int32_t* extents; /* In the order of memory. */
    void* data;
} weft_ethosu_tensor;

/* Checks the blocks and every command, as `weft import` does. */
WEFT_API weft_status weft_ethosu_stream_load(const weft_ethosu_stream_desc* desc, weft_ethosu_stream** stream,
                                             weft_error* error);
WEFT_API void weft_ethosu_stream_destroy(weft_ethosu_stream* stream); /* Takes NULL. */
WEFT_API void weft_ethosu_stream_get_info(const weft_ethosu_stream* stream, weft_ethosu_stream_info* info);
/* Puts the state back to its start. */
WEFT_API void weft_ethosu_stream_reset(weft_ethosu_stream* stream);

/* One inference writes every input, runs, and reads the outputs, all with one `scratch`: `scratch_bytes` that are
 * aligned to WEFT_ETHOSU_SCRATCH_ALIGNMENT. Between inferences it is free for other uses. */
WEFT_API weft_status weft_ethosu_stream_write(weft_ethosu_stream* stream, void* scratch, uint32_t input,
                                              const weft_ethosu_tensor* tensor, weft_error* error);
WEFT_API weft_status weft_ethosu_stream_run(weft_ethosu_stream* stream, void* scratch, weft_error* error);
WEFT_API weft_status weft_ethosu_stream_read(weft_ethosu_stream* stream, void* scratch, uint32_t output,
                                             const weft_ethosu_tensor* tensor, weft_error* error);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */
#endif
