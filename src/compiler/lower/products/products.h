// Stages whose loops have a depth: their contraction's operands are staged in panels, which whole blocks share.
#pragma once

#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

/// Computes and stores a stage over a box, in which no extent exceeds its `most`.
void write_cpu_product(KernelWriter& writer, const Loops& loops, Expr value, const Box& box, const Syms& most);

/// Adds the kernel and its dispatch, for a group that keeps no stages.
void lower_gpu_product(Lowering& lowering, const Group& group, const Layout& layout);

}  // namespace weft::lower
