/* Computes four elements of a long output, holding only the part of the input that they need. */
#include <stdio.h>
#include <stdlib.h>

#include "shrink.h"

enum { SRC, GAIN, DST, PARAMETERS };

static weft_error error;

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(EXIT_FAILURE);
}

int main(void) {
    const weft_device_desc desc = {.size = sizeof desc, .name = "cpu"};
    weft_instance* instance;
    weft_device* device;
    weft_bundle* bundle;
    weft_program* program;
    weft_invocation* invocation;
    weft_view *src, *dst;
    uint32_t whole, part;
    check(weft_instance_create(NULL, &instance, &error));
    check(weft_device_open(instance, &desc, &device, &error));
    check(shrink_load(instance, &bundle, &error));
    check(weft_bundle_find_entry(bundle, NULL, &whole, &error));
    check(weft_bundle_find_entry(bundle, "shrink/region", &part, &error));

    /* The whole call, which is never made; then what a part of its output needs. */
    weft_shape shapes[PARAMETERS] = {[SRC] = {WEFT_I32, 1, {2000000000}}, [GAIN] = {WEFT_I32, .value.i = 1}};
    weft_region regions[PARAMETERS] = {[DST] = {.begin = {500}, .extents = {4}}};
    check(weft_bundle_infer_shapes(bundle, whole, NULL, shapes, &error));
    check(weft_bundle_infer_regions(bundle, part, shapes, regions, &error));

    const int first = (int)regions[SRC].begin[0], count = (int)regions[SRC].extents[0];
    int32_t values[16];
    for (int i = 0; i < count; ++i) values[i] = first + i;
    check(weft_view_allocate(device, WEFT_I32, 1, regions[SRC].extents, &src, &error));
    check(weft_view_allocate(device, WEFT_I32, 1, regions[DST].extents, &dst, &error));
    check(weft_view_write(src, values, count * sizeof *values, &error));

    check(weft_program_create(device, bundle, NULL, &program, &error));
    check(weft_invocation_create(program, part, NULL, &invocation, &error));
    check(weft_invocation_set_regions(invocation, shapes, regions, &error));
    check(weft_invocation_set_view(invocation, SRC, src, &error));
    check(weft_invocation_set_view(invocation, DST, dst, &error));
    check(weft_invocation_run(invocation, NULL, &error));
    check(weft_view_read(dst, values, 4 * sizeof *values, &error));
    printf("dst[500..504] needs src[%d..%d]: %d %d %d %d\n", first, first + count, values[0], values[1], values[2],
           values[3]);

    weft_view_release(src);
    weft_view_release(dst);
    weft_invocation_release(invocation);
    weft_program_release(program);
    weft_bundle_release(bundle);
    weft_device_release(device);
    weft_instance_release(instance);
    return EXIT_SUCCESS;
}
