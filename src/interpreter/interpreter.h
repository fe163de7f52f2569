// The reference meaning of a program. It shares nothing with the scheduler or with bounds inference.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/graph/entry.h"

namespace weft::interpreter {

struct Options {
    /// Stop at a failed `in_bounds`, a read of unwritten shared memory or a data race. Otherwise carry on as a device
    /// does, which legalised kernels may need. An access outside its buffer always stops the run.
    bool debug = true;
    uint32_t subgroup_size = 32;
    const Sources* sources = nullptr;               ///< To name places in messages.
    std::function<void(const std::string&)> print;  ///< Receives each line that `print` makes.
    const volatile uint32_t* interrupt = nullptr;   ///< The run fails as soon as this is set.
    /// A subgroup's operation waits only for its own threads, as on CUDA. A user's kernel may not rely on that.
    bool subgroups_run_alone = false;
};

/// Host memory, holding elements as a device does.
struct Array {
    void* data = nullptr;
    size_t size = 0;               ///< In elements.
    std::vector<int64_t> strides;  ///< For `stride`.

    template <typename Element>
    static Array of(std::vector<Element>& elements) {
        return {elements.data(), elements.size()};
    }
};

struct KernelCall {
    std::array<int32_t, 3> grid = {1, 1, 1};
    std::vector<Array> arrays;       ///< One for each global buffer, in order.
    std::vector<Scalar> parameters;  ///< Only their bits count: the kernel gives the types.
};

/// Runs every group of a valid kernel, one after another.
Status run_kernel(const ir::Kernel& kernel, const KernelCall& call, const Options& options = {});

/// Applies a scalar function to the arguments of its body.
Result<std::vector<Scalar>> call_function(const ir::Kernel& function, const std::vector<Scalar>& arguments);

struct EntryCall {
    std::vector<void*> arrays;      ///< For each parameter: a dense array of its declared shape, or null for a scalar.
    std::vector<uint64_t> scalars;  ///< For each parameter: a scalar's bits, or anything for an array.
    std::vector<int32_t> dimensions;
    std::vector<void*> constants;  ///< For each stage that is `stored`, in order.
};

/// Runs an entry whose shape family the arguments are known to fit. A failed run changes no array.
Status run_entry(const graph::Entry& entry, const EntryCall& call, const Options& options = {});

}  // namespace weft::interpreter
