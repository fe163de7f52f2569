/* Weft's compiler as a library (libweft_compiler): source text in, the bytes of a bundle out. C99.
 *
 * It opens no device. Hand the bytes to `weft_bundle_create`. The rules at the top of weft.h hold here too, and any
 * number of threads may compile at once. It shares the disk cache of the `weft` command.
 */
#ifndef WEFT_COMPILER_H
#define WEFT_COMPILER_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include "weft.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_compilation weft_compilation;
typedef struct weft_specialiser weft_specialiser;

enum {
    WEFT_COMPILE_STRICT_FLOAT = 1,
    WEFT_COMPILE_UNCHECKED = 2,   /* Kernels check no bounds. */
    WEFT_COMPILE_SHAPES_ONLY = 4, /* Leave out the variants that serve any shape. */
    WEFT_COMPILE_NO_CACHE = 8,
    WEFT_COMPILE_REGIONS = 16 /* Add "NAME/region" for each pipeline: see `weft_bundle_infer_regions`. */
};

typedef struct weft_compile_desc {
    uint32_t size;
    uint32_t flags;
    const char* source;
    size_t source_bytes; /* 0: `source` ends at its zero byte. */
    const char* path;    /* Names the source in messages; imports are found beside it. NULL: "<source>". */
    const char* entry;   /* NULL: every entry. */
    /* What to compile for: both, either, or with neither this machine's CPU at every level. */
    const weft_device_info* device; /* From `weft_device_get_info`: exactly what that device needs. */
    const char* targets;            /* As `--target` spells them: "cpu,cuda". */
    const char* schedule;           /* The text of a schedule file, or NULL. */
    const char* const* shapes;      /* Each adds a specialised variant, and is spelt as `--shape`: "H=8,W=64..4096". */
    size_t shape_count;
    const char* types; /* For generic entries, as `--types` spells them: "T=u8,f32". Or name one entry "flip<u8>". */
} weft_compile_desc;

typedef struct weft_compilation_info {
    uint32_t size;
    uint32_t compiled_entries; /* Those that did not come from the cache. */
    const void* bytes;         /* The bundle, aligned to 8. It lives as long as the compilation. */
    size_t byte_count;
} weft_compilation_info;

/* "0.1.0". */
WEFT_API const char* weft_compiler_get_version(void);

/* A refused program gives WEFT_INVALID_ARGUMENT, with the message that the `weft` command would print. */
WEFT_API weft_status weft_compile(const weft_compile_desc* desc, weft_compilation** compilation, weft_error* error);
WEFT_API void weft_compilation_retain(weft_compilation* compilation);
WEFT_API void weft_compilation_release(weft_compilation* compilation);
WEFT_API void weft_compilation_get_info(const weft_compilation* compilation, weft_compilation_info* info);

/* A specialiser compiles one entry for the sizes of its calls, as they come. The first four sets of sizes get exact
 * code; later ones share at most nine more compilations. Equal sizes always get the same compilation. `desc` names
 * one entry, unless the source has no other, and no shapes. It is copied. */
WEFT_API weft_status weft_specialiser_create(const weft_compile_desc* desc, weft_specialiser** specialiser,
                                             weft_error* error);
WEFT_API void weft_specialiser_retain(weft_specialiser* specialiser);
WEFT_API void weft_specialiser_release(weft_specialiser* specialiser);
/* `shapes` has one for each parameter, as for `weft_bundle_infer_shapes`; those of outputs are not read. The
 * compilation belongs to the specialiser, so its address can be the key to a program that is loaded already. */
WEFT_API weft_status weft_specialiser_get(weft_specialiser* specialiser, const weft_shape* shapes,
                                          weft_compilation** compilation, weft_error* error);

/* The reference interpreter, for `weft_instance_desc.drivers`. Its device and its target are called "interp". */
WEFT_API const weft_driver* weft_compiler_get_interpreter(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */
#endif
