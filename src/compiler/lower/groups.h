// Each of these adds one kernel and its dispatch.
#pragma once

#include "compiler/analysis/accumulation.h"
#include "compiler/lower/lowering.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

void lower_cpu_group(Lowering& lowering, const Group& group, const Layout& layout);
void lower_gpu_group(Lowering& lowering, const Group& group, const Layout& layout);

/// An accumulating update whose loops a GPU's threads share, through atomics.
void lower_scatter(Lowering& lowering, const Group& group, const Layout& layout, const PlainScatter& scatter);

void lower_launch(Lowering& lowering, const graph::Launch& launch);

}  // namespace weft::lower
