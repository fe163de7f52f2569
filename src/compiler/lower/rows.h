// A stage's rows as CPU vectors.
#pragma once

#include "compiler/lower/blocks.h"
#include "compiler/lower/prefetch.h"

namespace weft::lower {

/// Computes a pure stage over a box: whole vectors with no clamps in the interior, masked ones at the borders.
void write_rows(KernelWriter& writer, const Loops& loops, Expr value, const Box& box, const Streams& streams);

/// Visits each element of a row exactly once, as a lane of a vector.
void for_each_vector(KernelWriter& writer, const Bounds& row, int lanes, FunctionRef<void(Sym x)> body);

}  // namespace weft::lower
