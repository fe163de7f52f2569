// What one block of a stage is likely to ask of a GPU's thread, and of the warp around it.
#pragma once

#include "compiler/schedule/instructions.h"

namespace weft {

/// One load or store instruction.
struct WarpAccess {
    StageId stage = 0;
    Resource kind = Resource::Loads;
    double times = 1;
    double bytes = 4;
    /// In bytes, from a block to the next along each axis; for a team, from a thread to the next.
    std::vector<double> strides;
    /// Along each axis, the rows of memory that a block's data are likely to choose anew.
    std::vector<double> chosen_rows;
    double most_lines = 32;

    /// Returns the cache lines that it touches in a warp with so many threads along each axis.
    double count_lines(const std::vector<double>& threads) const;
    /// Likewise, the passes over the banks that it takes in shared memory.
    double count_bank_passes(const std::vector<double>& threads) const;
};

struct ThreadUsage {
    Usage each;  ///< All but the accesses.
    std::vector<WarpAccess> accesses;
    double registers = 0;
    double waits = 0;  ///< For memory, one after the other.
    size_t nodes = 0;
};

ThreadUsage count_thread(Pipeline& pipeline, const Machine& machine, const BlockCode& code, const Loops& loops);

}  // namespace weft
