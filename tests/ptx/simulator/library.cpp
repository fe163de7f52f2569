// The driver API over the simulator, for one thread. Work is done by the time its call returns.
// WEFT_SIMULATED_SM gives the device's major version (default: 8).
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "simulator.h"

namespace {

using namespace weft::simulator;

constexpr int kInvalidValue = 1;
constexpr int kNotFound = 500;
constexpr int kLaunchFailed = 719;
constexpr size_t kAlignment = 256;

struct Loaded {
    Module module;
    std::deque<std::pair<const Module*, const Function*>> handles;
};

Allocations allocations;
void* current = nullptr;

void* pointer(uint64_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)
int handle(void** made) { return *made = &allocations, 0; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter): CUDA's names.
#pragma GCC visibility push(default)
extern "C" {

// For tests of streams: where the last kernel went, and how many calls would have spoilt the capture of a graph.
void* simulated_last_stream = nullptr;
unsigned simulated_uncapturable_calls = 0;

int cuInit(unsigned) { return 0; }
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_SIMULATED", 0; }
int cuGetErrorString(int, const char** text) { return *text = "the simulator stopped", 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int) { return *device = 0, 0; }
int cuDeviceGetName(char* name, int size, int) { return std::snprintf(name, size, "PTX simulator"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = size_t{1} << 32U, 0; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    const char* major = std::getenv("WEFT_SIMULATED_SM");
    const std::map<int, int> values = {{1, 1024},      {2, 1024},
                                       {3, 1024},      {4, 64},
                                       {5, INT32_MAX}, {6, 65535},
                                       {7, 65535},     {10, 32},
                                       {16, 4},        {75, major != nullptr ? std::stoi(major) : 8},
                                       {76, 0},        {97, (major != nullptr && *major == '9' ? 227 : 99) * 1024}};
    return values.contains(attribute) ? (*value = values.at(attribute), 0) : kInvalidValue;
}

int cuDevicePrimaryCtxRetain(void** context, int) { return handle(context); }
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuCtxGetCurrent(void** context) { return *context = current, 0; }
int cuCtxGetDevice(int* device) { return *device = 0, 0; }
int cuCtxPushCurrent_v2(void* context) { return current = context, 0; }
int cuCtxPopCurrent_v2(void**) { return current = nullptr, 0; }
int cuStreamCreate(void** stream, unsigned) { return handle(stream); }
int cuStreamDestroy_v2(void*) { return 0; }
int cuStreamSynchronize(void*) { return ++simulated_uncapturable_calls, 0; }
int cuEventCreate(void** event, unsigned) { return handle(event); }
int cuEventDestroy_v2(void*) { return 0; }
int cuEventRecord(void*, void*) { return ++simulated_uncapturable_calls, 0; }
int cuEventQuery(void*) { return ++simulated_uncapturable_calls, 0; }
int cuEventElapsedTime(float*, void*, void*) { return kInvalidValue; }

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
    ++simulated_uncapturable_calls;
    const size_t padded = (bytes / kAlignment + 1) * kAlignment;
    *address = reinterpret_cast<uint64_t>(std::memset(std::aligned_alloc(kAlignment, padded), 0xCD, padded));
    allocations[*address] = bytes;
    return 0;
}

int cuMemFree_v2(uint64_t address) {
    return ++simulated_uncapturable_calls, allocations.erase(address), std::free(pointer(address)), 0;
}
int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void*) {
    return std::memcpy(pointer(to), from, bytes), 0;
}
int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, void*) {
    return std::memcpy(to, pointer(from), bytes), 0;
}
int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void*) {
    return std::memcpy(pointer(to), pointer(from), bytes), 0;
}

int cuModuleLoadDataEx(void** module, const char* text, unsigned, const int*, void**) {
    return *module = new Loaded{Module(text)}, 0;
}
int cuModuleUnload(void* module) { return delete static_cast<Loaded*>(module), 0; }

int cuModuleGetFunction(void** function, void* module, const char* name) {
    Loaded& loaded = *static_cast<Loaded*>(module);
    if (!loaded.module.functions.contains(name)) return kNotFound;
    *function = &loaded.handles.emplace_back(&loaded.module, &loaded.module.functions.at(name));
    return 0;
}

int cuFuncGetAttribute(int* value, int attribute, void*) { return *value = attribute == 0 ? 1024 : 0, 0; }
int cuFuncSetAttribute(void*, int, int) { return 0; }

int cuTensorMapEncodeTiled(void* encoded, int type, unsigned rank, const uint8_t* start, const int64_t* extents,
                           const int64_t* strides, const uint32_t* box, const uint32_t*, int, int swizzle, int, int) {
    TensorMap map = {start, 1U << type, rank};
    bool is_valid = reinterpret_cast<uint64_t>(start) % 16 == 0 && swizzle == 3 && box[0] * map.element_bytes == 128;
    for (unsigned axis = 0; axis < rank; ++axis) {
        map.extents.at(axis) = extents[axis];
        map.strides[axis] = axis == 0 ? map.element_bytes : strides[axis - 1];
        map.box[axis] = box[axis];
        is_valid = is_valid && extents[axis] > 0 && box[axis] <= 256 && (axis == 0 || map.strides[axis] % 16 == 0);
    }
    std::memcpy(encoded, &map, sizeof map);
    return is_valid ? 0 : kInvalidValue;
}
int cuLaunchKernel(void* kernel, unsigned x, unsigned y, unsigned z, unsigned group_x, unsigned group_y,
                   unsigned group_z, unsigned shared_bytes, void* stream, void** parameters, void**) {
    simulated_last_stream = stream;
    const auto [module, function] = *static_cast<std::pair<const Module*, const Function*>*>(kernel);
    Launch launch = {{x, y, z}, {group_x, group_y, group_z}, shared_bytes};
    for (const auto& [offset, bytes] : function->parameters) {
        launch.parameters.resize(offset + bytes);
        std::memcpy(&launch.parameters[offset], *parameters++, bytes);
    }
    try {
        run(*module, *function, std::move(launch), allocations);
        return 0;
    } catch (const std::runtime_error& fault) {
        std::fprintf(stderr, "%s\n", fault.what());
        return kLaunchFailed;
    }
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming,readability-named-parameter)
