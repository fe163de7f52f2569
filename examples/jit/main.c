/* Compiles a formula at run time, for exactly the device at hand, and tabulates it. Usage: jit "i * i" [DEVICE] */
#include <stdio.h>
#include <stdlib.h>
#include <weft/compiler.h>

static weft_error error;

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(EXIT_FAILURE);
}

static weft_bundle* compile(weft_instance* instance, weft_device* device, const char* source) {
    weft_device_info target = {.size = sizeof target};
    weft_device_get_info(device, &target);
    const weft_compile_desc desc = {.size = sizeof desc, .source = source, .path = "formula", .device = &target};
    weft_compilation* compilation;
    check(weft_compile(&desc, &compilation, &error));

    weft_compilation_info compiled = {.size = sizeof compiled};
    weft_compilation_get_info(compilation, &compiled);
    weft_bundle* bundle;
    check(weft_bundle_create(instance, compiled.bytes, compiled.byte_count, 0, &bundle, &error));
    weft_compilation_release(compilation);
    return bundle;
}

int main(int count, char** words) {
    char source[1024];
    snprintf(source, sizeof source, "pipeline table() -> (dst: i32[8]) { dst[i] = %s; }", count > 1 ? words[1] : "i");

    const weft_driver* interpreter = weft_compiler_get_interpreter();
    const weft_instance_desc instance_desc = {.size = sizeof instance_desc, .driver_count = 1, .drivers = &interpreter};
    const weft_device_desc device_desc = {.size = sizeof device_desc, .name = count > 2 ? words[2] : "cpu"};
    weft_instance* instance;
    weft_device* device;
    check(weft_instance_create(&instance_desc, &instance, &error));
    check(weft_device_open(instance, &device_desc, &device, &error));
    weft_bundle* bundle = compile(instance, device, source);

    int32_t table[8];
    const int64_t length = sizeof table / sizeof *table;
    weft_program* program;
    weft_invocation* invocation;
    weft_view* dst;
    check(weft_program_create(device, bundle, NULL, &program, &error));
    check(weft_invocation_create(program, 0, NULL, &invocation, &error));
    check(weft_view_allocate(device, WEFT_I32, 1, &length, &dst, &error));
    check(weft_invocation_set_view(invocation, 0, dst, &error));
    check(weft_invocation_run(invocation, NULL, &error));
    check(weft_view_read(dst, table, sizeof table, &error));
    for (int i = 0; i < length; ++i) printf("%d%c", (int)table[i], i + 1 < length ? ' ' : '\n');

    weft_view_release(dst);
    weft_invocation_release(invocation);
    weft_program_release(program);
    weft_bundle_release(bundle);
    weft_device_release(device);
    weft_instance_release(instance);
    return EXIT_SUCCESS;
}
