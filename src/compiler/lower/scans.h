// Scans that a team shares.
#pragma once

#include "compiler/analysis/scan.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

/// Scans the whole row through `point`. `update` is the stage, expanded.
void write_scan(KernelWriter& writer, const Loops& loops, const Stage& update, const Scan& scan, const Point& point);

/// Adds the kernel and the dispatch of a scan that is cut into parts, which run side by side.
void lower_parted_scan(Lowering& lowering, const Group& group, const Layout& layout, const Scan& scan);

}  // namespace weft::lower
