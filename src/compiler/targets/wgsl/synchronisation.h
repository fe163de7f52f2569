#pragma once

#include <unordered_set>

#include "compiler/ir/kernel.h"

namespace weft::wgsl {

/// What a kernel's barriers ask of the code around them.
struct Synchronisation {
    explicit Synchronisation(const ir::Kernel& kernel);

    /// The branches and loops that hold a barrier, and whose conditions are uniform in a way that WGSL's analysis
    /// cannot see: it takes whatever comes from writable memory to differ between threads.
    std::unordered_set<const ir::Instruction*> need_broadcast;
    /// The barriers that may stand between two accesses of a written global buffer. The others can be cheaper.
    std::unordered_set<const ir::Instruction*> order_storage;
};

}  // namespace weft::wgsl
