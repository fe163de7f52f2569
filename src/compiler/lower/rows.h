// A stage's rows as CPU vectors.
#pragma once

#include "compiler/lower/blocks.h"
#include "compiler/lower/prefetch.h"

namespace weft::lower {

/// One step's share of a stage, in a tile that slides.
struct Step {
    std::optional<size_t> axis;
    Bounds rows;  ///< They may stick out of the stage's box. Its blocks start at the first.
    Streams streams;

    Box part_of(Box box) const;
};

/// Computes a pure stage over a box: whole vectors with no clamps in the interior, masked ones at the borders.
void write_rows(KernelWriter& writer, const Loops& loops, Expr value, const Box& box, const Step& step);

/// Visits each element of a row exactly once, as a lane of a vector.
void for_each_vector(KernelWriter& writer, const Bounds& row, int lanes, FunctionRef<void(Sym x)> body);

}  // namespace weft::lower
