// The few calls of CUDA's driver API that we use, found at run time. Names and values are those of cuda.h.
#pragma once

#include "weft/weft_driver.h"

namespace weft::cuda {

using Result = int;
using Address = unsigned long long;
using Context = void*;
using Stream = void*;
using Event = void*;
using Module = void*;
using Function = void*;
using Graph = void*;
using Replay = void*;  ///< An executable graph.

constexpr Result kSuccess = 0, kOutOfMemory = 2, kNotInitialized = 3, kNoBinaryForGpu = 209,
                 kUnsupportedPtxVersion = 222, kNotReady = 600;

constexpr int kMaxThreadsPerBlock = 1, kMaxBlockDimX = 2, kMaxGridDimX = 5, kWarpSize = 10, kMultiprocessorCount = 16,
              kComputeCapabilityMajor = 75, kMaxSharedMemoryPerBlockOptin = 97;
constexpr int kFunctionMaxThreads = 0, kFunctionSharedBytes = 1, kFunctionMaxDynamicSharedBytes = 8;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
constexpr int kCaptureRelaxed = 2;
constexpr unsigned kStreamNonBlocking = 1, kEventDisableTiming = 2;

// clang-format off
/// Our name, the library's symbol, and the parameters. Those from `encode_map` on may be null.
#define WEFT_EACH_CUDA_CALL(X) \
    X(init, cuInit, unsigned) \
    X(error_name, cuGetErrorName, Result, const char**) \
    X(error_text, cuGetErrorString, Result, const char**) \
    X(count_devices, cuDeviceGetCount, int*) \
    X(get_device, cuDeviceGet, int*, int) \
    X(device_name, cuDeviceGetName, char*, int, int) \
    X(device_attribute, cuDeviceGetAttribute, int*, int, int) \
    X(device_memory, cuDeviceTotalMem_v2, size_t*, int) \
    X(retain_primary, cuDevicePrimaryCtxRetain, Context*, int) \
    X(release_primary, cuDevicePrimaryCtxRelease_v2, int) \
    X(current_context, cuCtxGetCurrent, Context*) \
    X(current_device, cuCtxGetDevice, int*) \
    X(push_context, cuCtxPushCurrent_v2, Context) \
    X(pop_context, cuCtxPopCurrent_v2, Context*) \
    X(create_stream, cuStreamCreate, Stream*, unsigned) \
    X(destroy_stream, cuStreamDestroy_v2, Stream) \
    X(finish_stream, cuStreamSynchronize, Stream) \
    X(create_event, cuEventCreate, Event*, unsigned) \
    X(destroy_event, cuEventDestroy_v2, Event) \
    X(record_event, cuEventRecord, Event, Stream) \
    X(query_event, cuEventQuery, Event) \
    X(time_events, cuEventElapsedTime, float*, Event, Event) \
    X(allocate, cuMemAlloc_v2, Address*, size_t) \
    X(free, cuMemFree_v2, Address) \
    X(upload, cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Stream) \
    X(download, cuMemcpyDtoHAsync_v2, void*, Address, size_t, Stream) \
    X(copy, cuMemcpyDtoDAsync_v2, Address, Address, size_t, Stream) \
    X(load_module, cuModuleLoadDataEx, Module*, const void*, unsigned, int*, void**) \
    X(unload_module, cuModuleUnload, Module) \
    X(get_function, cuModuleGetFunction, Function*, Module, const char*) \
    X(function_attribute, cuFuncGetAttribute, int*, int, Function) \
    X(set_function_attribute, cuFuncSetAttribute, Function, int, int) \
    X(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, \
      void**, void**) \
    X(encode_map, cuTensorMapEncodeTiled, void*, int, unsigned, void*, const uint64_t*, const uint64_t*, \
      const uint32_t*, const uint32_t*, int, int, int, int) \
    X(is_capturing, cuStreamIsCapturing, Stream, int*) \
    X(begin_capture, cuStreamBeginCapture_v2, Stream, int) \
    X(end_capture, cuStreamEndCapture, Stream, Graph*) \
    X(destroy_graph, cuGraphDestroy, Graph) \
    X(launch_graph, cuGraphLaunch, Replay, Stream) \
    X(destroy_replay, cuGraphExecDestroy, Replay) \
    X(instantiate, cuGraphInstantiateWithFlags, Replay*, Graph, unsigned long long)
// clang-format on

struct Api {
    /// Loads and initialises the library, which then stays for the life of the process.
    weft_status open(weft_error* error);

    /// `doing` completes "CUDA failed to ...".
    weft_status check(Result result, const char* doing, weft_error* error) const {
        return result == kSuccess ? WEFT_OK : explain(result, doing, error);
    }
    weft_status explain(Result result, const char* doing, weft_error* error) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define WEFT_MEMBER(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
    WEFT_EACH_CUDA_CALL(WEFT_MEMBER)
#undef WEFT_MEMBER
};

}  // namespace weft::cuda
