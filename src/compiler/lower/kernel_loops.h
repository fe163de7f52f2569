#pragma once

#include "compiler/lower/lowering.h"
#include "compiler/schedule/kernel_loops.h"

namespace weft::lower {

/// The turns of one launch, as registers of the plan.
struct Stint {
    Register repeat = 0;
    Register first = 0;  ///< The number of its first turn, from 0.
    Register length = 0;
};

/// Starts a loop of the plan over the stints of `turns` turns. `gate` is the scratch buffer that ends it early.
Stint begin_stints(Lowering& lowering, const KernelLoop& loop, Register turns,
                   std::optional<uint32_t> gate = std::nullopt);

/// Adds the kernel that takes a stint's turns, and its dispatch. It keeps `gate` up to date.
void lower_kernel_loop(Lowering& lowering, const Schedule& schedule, const KernelLoop& loop, const Stint& stint,
                       std::optional<uint32_t> gate = std::nullopt);

}  // namespace weft::lower
