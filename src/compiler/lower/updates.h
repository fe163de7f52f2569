#pragma once

#include "compiler/lower/blocks.h"

namespace weft::lower {

/// Runs an update's loops for some values of its free variables, side by side. `update` is the stage, expanded.
/// Up to `run` steps of the innermost loop are written together, passing values on in registers.
void write_update(KernelWriter& writer, StageId id, const Stage& update, const std::vector<Point>& points, int run);

/// For an update whose loops do not depend on its free variables: runs those loops, and hands `body` each step as an
/// update with only the innermost `loops_left`.
void for_each_step(KernelWriter& writer, const Stage& update, FunctionRef<void(const Stage&)> body,
                   size_t loops_left = 0);

bool loops_are_uniform(Pipeline& pipeline, const Stage& update);

/// As `for_each_step`, for an update with one loop, leaving out the steps for which `counts` is false. On the CPU.
void for_each_counting_step(KernelWriter& writer, const Stage& line, Expr counts, FunctionRef<void(const Stage&)> body);

}  // namespace weft::lower
