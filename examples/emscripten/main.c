/* Animates a canvas from C, on the browser's WebGPU. Only `show` and the loop know of the browser. */
#include <emscripten.h>
#include <stdio.h>
#include <stdlib.h>

#include "ripples.h" /* Written by weft_add_bundle. */

enum { kSize = 256, kFrameMs = 16 };

static weft_error error;
static uint8_t pixels[kSize][kSize][4];

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(EXIT_FAILURE);
}

/* clang-format off */
EM_JS(void, show, (const void* rgba, int size), {
    const canvas = document.querySelector("canvas");
    canvas.width = canvas.height = size;
    const image = new ImageData(new Uint8ClampedArray(HEAPU8.buffer, rgba, 4 * size * size), size);
    canvas.getContext("2d").putImageData(image, 0, 0);
})
/* clang-format on */

int main(void) {
    const int64_t shape[] = {kSize, kSize, 4};
    const weft_device_desc desc = {.size = sizeof desc, .name = "webgpu"};
    weft_device_info info = {.size = sizeof info};
    weft_instance* instance;
    weft_device* device;
    weft_bundle* bundle;
    weft_program* program;
    weft_invocation* invocation;
    ripples_arguments arguments = {.size = kSize};

    check(weft_instance_create(NULL, &instance, &error));
    check(weft_device_open(instance, &desc, &device, &error));
    check(ripples_load(instance, &bundle, &error));
    check(weft_program_create(device, bundle, "ripples", &program, &error));
    check(ripples_create(program, &invocation, &error));
    check(weft_view_allocate(device, WEFT_U8, 3, shape, &arguments.dst, &error));
    weft_device_get_info(device, &info);

    for (int frame = 0;; ++frame) {
        arguments.seconds = (float)(emscripten_get_now() / 1000);
        check(ripples_run(invocation, &arguments, NULL, &error));
        check(weft_view_read(arguments.dst, pixels, sizeof pixels, &error)); /* The page lives on while this waits. */
        show(pixels, kSize);
        printf("Frame %d on %s\n", frame, info.name);
        emscripten_sleep(kFrameMs);
    }
}
