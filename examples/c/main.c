/* Runs a bundle that was compiled ahead of time, from C99. The program holds no compiler. Usage: smooth [DEVICE] */
#include <stdio.h>
#include <stdlib.h>

#include "smooth.h" /* Written by weft_add_bundle. */

static weft_error error;

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(EXIT_FAILURE);
}

int main(int count, char** words) {
    float samples[] = {0, 0, 4, 8, 8, 8, 4, 0};
    const int64_t length = sizeof samples / sizeof *samples;
    const weft_device_desc desc = {.size = sizeof desc, .name = count > 1 ? words[1] : "cpu"};
    weft_instance* instance;
    weft_device* device;
    weft_bundle* bundle;
    weft_program* program;
    weft_invocation* invocation;
    smooth_arguments arguments = {.gain = 2};

    check(weft_instance_create(NULL, &instance, &error));
    check(weft_device_open(instance, &desc, &device, &error));
    check(smooth_load(instance, &bundle, &error));
    check(weft_program_create(device, bundle, "smoothing", &program, &error));
    check(smooth_create(program, &invocation, &error));

    check(weft_view_allocate(device, WEFT_F32, 1, &length, &arguments.src, &error));
    check(weft_view_allocate(device, WEFT_F32, 1, &length, &arguments.dst, &error));
    check(weft_view_write(arguments.src, samples, sizeof samples, &error));
    check(smooth_run(invocation, &arguments, NULL, &error));
    check(weft_view_read(arguments.dst, samples, sizeof samples, &error)); /* Waits for the run. */
    for (int i = 0; i < length; ++i) printf("%g%c", samples[i], i + 1 < length ? ' ' : '\n');

    /* In any order: each object keeps alive what it was made from. */
    weft_instance_release(instance);
    weft_device_release(device);
    weft_bundle_release(bundle);
    weft_program_release(program);
    weft_invocation_release(invocation);
    weft_view_release(arguments.src);
    weft_view_release(arguments.dst);
    return EXIT_SUCCESS;
}
