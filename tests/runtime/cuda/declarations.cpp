// Holds our declarations of CUDA's driver API against NVIDIA's header. It only has to compile.
#include <cuda.h>

#include <tuple>
#include <type_traits>

#include "runtime/drivers/cuda/api.h"

namespace weft::cuda {
namespace {

template <typename Ours, typename Theirs>
constexpr bool kPassedAlike = sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;

template <typename... Ours, typename... Theirs>
constexpr bool called_alike(std::tuple<Ours...>* /*ours*/, CUresult (* /*theirs*/)(Theirs...)) {
    return (kPassedAlike<Ours, Theirs> && ...);
}

#define WEFT_COMPARE(name, symbol, ...) \
    static_assert(called_alike(static_cast<std::tuple<__VA_ARGS__>*>(nullptr), decltype(&(symbol)){}));
WEFT_EACH_CUDA_CALL(WEFT_COMPARE)

static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kNotInitialized == CUDA_ERROR_NOT_INITIALIZED &&
              kNoBinaryForGpu == CUDA_ERROR_NO_BINARY_FOR_GPU &&
              kUnsupportedPtxVersion == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kMaxThreadsPerBlock == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK &&
              kMaxBlockDimX + 2 == CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z &&
              kMaxGridDimX + 2 == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z && kWarpSize == CU_DEVICE_ATTRIBUTE_WARP_SIZE &&
              kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT &&
              kComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR &&
              kMaxSharedMemoryPerBlockOptin == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(kFunctionMaxThreads == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK &&
              kFunctionSharedBytes == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES &&
              kFunctionMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kJitErrorLog == CU_JIT_ERROR_LOG_BUFFER && kJitErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING && kEventDisableTiming == CU_EVENT_DISABLE_TIMING);

}  // namespace
}  // namespace weft::cuda
