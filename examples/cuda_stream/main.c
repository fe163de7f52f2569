/* Runs Weft among an application's own CUDA work: on its stream and in its memory, with no copy and no wait. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#include "axpy.h" /* Written by weft_add_bundle. */

enum { LENGTH = 1 << 20, EXIT_NO_DEVICE = 77 };

static weft_error error;

static void fail(const char* message) {
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void check(weft_status status) {
    if (status != WEFT_OK) fail(error.message);
}

static void check_cuda(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

static weft_view* wrap(weft_device* device, void* memory) {
    const int64_t length = LENGTH;
    const weft_buffer_desc buffer_desc = {
        .size = sizeof buffer_desc, .bytes = LENGTH * sizeof(float), .pointer = memory};
    const weft_view_desc view_desc = {.size = sizeof view_desc, .type = WEFT_F32, .rank = 1, .extents = &length};
    weft_buffer* buffer;
    weft_view* view;
    check(weft_buffer_wrap(device, &buffer_desc, &buffer, &error));
    check(weft_view_create(buffer, &view_desc, &view, &error));
    weft_buffer_release(buffer);
    return view;
}

static weft_invocation* prepare(cudaStream_t stream, weft_device** device) {
    const weft_cuda_native native = {.size = sizeof native, .stream = stream};
    const weft_device_desc desc = {.size = sizeof desc, .name = "cuda", .native = &native};
    weft_instance* instance;
    weft_bundle* bundle;
    weft_program* program;
    weft_invocation* invocation;
    check(weft_instance_create(NULL, &instance, &error));
    check(weft_device_open(instance, &desc, device, &error));
    check(axpy_load(instance, &bundle, &error));
    check(weft_program_create(*device, bundle, NULL, &program, &error));
    check(axpy_create(program, &invocation, &error));
    weft_program_release(program);
    weft_bundle_release(bundle);
    weft_instance_release(instance);
    return invocation;
}

int main(void) {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
        puts("there is no CUDA device");
        return EXIT_NO_DEVICE;
    }
    const size_t bytes = LENGTH * sizeof(float);
    cudaStream_t stream;
    void *host, *x, *y;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaMallocHost(&host, bytes));
    check_cuda(cudaMalloc(&x, bytes));
    check_cuda(cudaMalloc(&y, bytes));
    float* values = host;
    for (int i = 0; i < LENGTH; ++i) values[i] = (float)i;

    weft_device* device;
    weft_invocation* invocation = prepare(stream, &device);
    const axpy_arguments arguments = {.a = 2, .x = wrap(device, x), .y = wrap(device, y)};

    /* The stream alone orders these four. */
    check_cuda(cudaMemcpyAsync(x, host, bytes, cudaMemcpyHostToDevice, stream));
    check_cuda(cudaMemcpyAsync(y, x, bytes, cudaMemcpyDeviceToDevice, stream));
    check(axpy_run(invocation, &arguments, NULL, &error));
    check_cuda(cudaMemcpyAsync(host, y, bytes, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));
    for (int i = 0; i < LENGTH; ++i) {
        if (values[i] != 3.0F * (float)i) fail("a value is wrong");
    }
    printf("all %d values are right\n", LENGTH);

    weft_view_release(arguments.x);
    weft_view_release(arguments.y);
    weft_invocation_release(invocation);
    weft_device_release(device);
    check_cuda(cudaFree(x));
    check_cuda(cudaFree(y));
    check_cuda(cudaFreeHost(host));
    check_cuda(cudaStreamDestroy(stream));
    return EXIT_SUCCESS;
}
