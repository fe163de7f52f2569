// Each of these adds one kernel and its dispatch.
#pragma once

#include "compiler/analysis/accumulation.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/bands.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

void lower_cpu_group(Lowering& lowering, const Group& group, const Layout& layout);
void lower_cpu_band(Lowering& lowering, const Schedule& schedule, const Band& band, const std::set<StageId>& roots);
/// For the groups of all of a stage's steps.
void lower_cpu_turns(Lowering& lowering, std::span<const Group> groups, const std::set<StageId>& roots);
void lower_gpu_group(Lowering& lowering, const Group& group, const Layout& layout);

/// An accumulating update whose loops a GPU's threads share, through atomics.
void lower_scatter(Lowering& lowering, const Group& group, const Layout& layout, const PlainScatter& scatter);

/// An update that packs the steps which pass a filter, in the parts that `scan_parts` gives it.
void lower_compaction(Lowering& lowering, const Group& group, const Layout& layout);

void lower_launch(Lowering& lowering, const graph::Launch& launch);

/// Only adds to a kernel: the work of one tile, whose variables and memory have been defined.
void write_cpu_tile(KernelWriter& writer, const Group& group, const Layout& layout);

}  // namespace weft::lower
