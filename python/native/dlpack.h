// The parts of DLPack 1.x that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

namespace weft::python::dlpack {

using Tensor = nanobind::dlpack::dltensor;
using Code = nanobind::dlpack::dtype_code;

constexpr int32_t kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13;
constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnly = 1, kIsCopied = 2;

struct Version {
    uint32_t major, minor;
};

/// In a capsule named "dltensor_versioned". One named "dltensor" starts with the `Tensor`.
struct Versioned {
    Version version;
    void* context;
    void (*deleter)(Versioned*);
    uint64_t flags;
    Tensor tensor;
};

/// A type's `__dlpack_c_exchange_api__`, which spares a call in Python. Each function gives 0, or sets an exception.
struct Exchange {
    Version version;
    const Exchange* older;
    void* owning_calls[3];
    int (*describe)(void* object, Tensor* tensor);  ///< May be null.
    int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

}  // namespace weft::python::dlpack
