#include "mock.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>

#include "runtime/drivers/cuda/strided_copy.h"

MockCuda& mock_cuda() {
    static MockCuda mock;
    return mock;
}

namespace {

using weft::cuda::StridedCopy;

constexpr size_t kMemoryBytes = 1U << 30U;
constexpr std::align_val_t kAlignment{256};
constexpr int kInvalidValue = 1, kOutOfMemory = 2, kInvalidPtx = 218, kNotReady = 600;

struct Object {
    bool is_copy = false;
    unsigned shared_limit = 48 * 1024;
    bool has_clock = false;
    size_t launches_before = 0;
};

Object& object(void* handle) { return *static_cast<Object*>(handle); }
char* pointer(uint64_t address) { return reinterpret_cast<char*>(address); }

/// Counts a call that may fail, and does it unless it does.
template <typename Action>
int attempt(Action action) {
    if (mock_cuda().calls++ == mock_cuda().fail_at) return mock_cuda().failure;
    action();
    return 0;
}

void need_context() {
    if (mock_cuda().contexts.empty()) mock_cuda().misuse += "no current context; ";
}

template <typename Action>
int attempt_in_context(Action action) {
    need_context();
    return attempt(action);
}

int create(void** handle, const Object& contents = {}) {
    return attempt_in_context([&] {
        *handle = new Object(contents);
        ++mock_cuda().live_objects;
    });
}

int dispose(void* handle) {
    need_context();
    delete &object(handle);
    --mock_cuda().live_objects;
    return 0;
}

void run_copy(const StridedCopy& job) {
    for (uint64_t index = 0; index < job.count; ++index) {
        uint64_t to = job.destination;
        uint64_t from = job.source;
        uint64_t rest = index;
        for (uint32_t i = 0; i < job.rank; rest /= job.axes[i++].extent) {
            to += rest % job.axes[i].extent * job.axes[i].destination_stride;
            from += rest % job.axes[i].extent * job.axes[i].source_stride;
        }
        if ((to | from) % job.unit != 0) mock_cuda().misuse += "a misaligned access; ";
        std::memcpy(pointer(to), pointer(from), job.unit);
    }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned) {
    return attempt([] {});
}
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_MOCK", 0; }
int cuGetErrorString(int, const char** text) { return *text = "told to fail", 0; }
int cuDeviceGetCount(int* count) {
    return attempt([&] { *count = 2; });
}
int cuDeviceGet(int* device, int index) {
    return attempt([&] { *device = index; });
}
int cuDeviceGetName(char* name, int size, int) {
    return attempt([&] { std::snprintf(name, size, "Mock GPU"); });
}
int cuDeviceTotalMem_v2(size_t* bytes, int) {
    return attempt([&] { *bytes = kMemoryBytes; });
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
    const std::map<int, int> values = {{1, 1024}, {2, 1024}, {3, 1024}, {4, 64}, {5, 100},     {6, 3},
                                       {7, 3},    {10, 32},  {16, 20},  {75, 8}, {97, 100'000}};
    return attempt([&] { *value = values.at(attribute); });
}

int cuDevicePrimaryCtxRetain(void** context, int) {
    return attempt([&] { *context = &++mock_cuda().primary_references; });
}
int cuDevicePrimaryCtxRelease_v2(int) { return --mock_cuda().primary_references, 0; }
int cuCtxGetCurrent(void** context) {
    return *context = mock_cuda().contexts.empty() ? nullptr : mock_cuda().contexts.back(), 0;
}
int cuCtxGetDevice(int* device) {
    return attempt_in_context([&] { *device = 0; });
}
int cuCtxPushCurrent_v2(void* context) { return mock_cuda().contexts.push_back(context), 0; }
int cuCtxPopCurrent_v2(void**) { return mock_cuda().contexts.pop_back(), 0; }

int cuStreamCreate(void** stream, unsigned) { return create(stream); }
int cuStreamDestroy_v2(void* stream) { return dispose(stream); }
int cuStreamSynchronize(void*) {
    return attempt_in_context([] {});
}
int cuEventCreate(void** event, unsigned flags) { return create(event, {.has_clock = flags == 0}); }
int cuEventDestroy_v2(void* event) { return dispose(event); }
int cuEventRecord(void* event, void*) {
    return attempt_in_context([&] { object(event).launches_before = mock_cuda().launches.size(); });
}
int cuEventQuery(void*) {
    return mock_cuda().is_busy ? kNotReady : attempt_in_context([] {});
}

/// Each launch takes half a millisecond.
int cuEventElapsedTime(float* milliseconds, void* start, void* end) {
    if (!object(start).has_clock || !object(end).has_clock) return kInvalidValue;
    return attempt([&] { *milliseconds = 0.5F * float(object(end).launches_before - object(start).launches_before); });
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
    if (bytes > kMemoryBytes) return kOutOfMemory;
    return attempt_in_context([&] {
        *address = reinterpret_cast<uint64_t>(operator new(bytes, kAlignment));
        ++mock_cuda().live_objects;
    });
}

int cuMemFree_v2(uint64_t address) {
    need_context();
    operator delete(pointer(address), kAlignment);
    --mock_cuda().live_objects;
    return 0;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void*) {
    return attempt_in_context([&] { std::memcpy(pointer(to), from, bytes); });
}
int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, void*) {
    return attempt_in_context([&] { std::memcpy(to, pointer(from), bytes); });
}
int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void*) {
    return attempt_in_context([&] { std::memcpy(pointer(to), pointer(from), bytes); });
}

int cuModuleLoadDataEx(void** module, const char* text, unsigned, const int* options, void** values) {
    if (std::strcmp(text, "bad") != 0)
        return create(module, {.is_copy = std::strstr(text, weft::cuda::kStridedCopyName) != nullptr});
    if (options[0] == 5)
        std::snprintf(static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1]), "line 1: syntax error");
    return kInvalidPtx;
}

int cuModuleUnload(void* module) { return dispose(module); }
int cuModuleGetFunction(void** function, void* module, const char*) {
    return attempt_in_context([&] { *function = module; });
}
int cuFuncGetAttribute(int* value, int attribute, void*) {
    return attempt_in_context([&] { *value = attribute == 0 ? 512 : 0; });
}
int cuFuncSetAttribute(void* function, int, int value) {
    return attempt_in_context([&] { object(function).shared_limit = value; });
}

int cuLaunchKernel(void* function, unsigned x, unsigned y, unsigned z, unsigned group_x, unsigned group_y,
                   unsigned group_z, unsigned shared_bytes, void* stream, void** parameters, void**) {
    if (object(function).is_copy)
        return attempt_in_context([&] { run_copy(*static_cast<StridedCopy*>(parameters[0])); });
    if (shared_bytes > object(function).shared_limit || x > 100 || y > 3 || z > 3) return kInvalidValue;
    MockCuda::Launch launch = {{x, y, z}, {group_x, group_y, group_z}, shared_bytes, stream};
    for (int i = 0; i < 4; ++i) launch.arguments.push_back(*static_cast<uint64_t*>(parameters[i]));
    for (int i = 4; i < 10; ++i) launch.start_and_size.push_back(*static_cast<uint32_t*>(parameters[i]));
    return attempt_in_context([&] { mock_cuda().launches.push_back(launch); });
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
