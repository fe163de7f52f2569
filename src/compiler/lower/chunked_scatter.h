// A scatter on the CPU whose sites and terms are worked out in vectors, and then applied one by one, in order.
#pragma once

#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/schedule.h"

namespace weft::lower {

/// Runs the loops of the expanded `update` for one value of its free variables.
void write_scatter_in_chunks(KernelWriter& writer, const Loops& loops, const Stage& update, const Point& point);

}  // namespace weft::lower
