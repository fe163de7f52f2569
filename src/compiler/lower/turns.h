// The loops of stepped stages.
#pragma once

#include <span>

#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/kernel_loops.h"

namespace weft::lower {

/// Writes the loops into a kernel, and `body` inside them.
void nest_loops(KernelWriter& writer, std::span<const graph::Range> loops, FunctionRef<void()> body);

/// Has the plan repeat the dispatches that `add_dispatches` adds, once for each turn.
void repeat_in_plan(Lowering& lowering, StageId stepped, FunctionRef<void()> add_dispatches);

/// As above, but for each stint of a kernel loop, whose dispatch follows those that `open_stint` adds.
void repeat_stints(Lowering& lowering, const Schedule& schedule, const KernelLoop& loop,
                   FunctionRef<void()> open_stint);

/// Calls `write_tile` to write the work of one tile. If the tile takes the turns of a step, it goes inside their loops.
void for_each_turn(KernelWriter& writer, const Group& group, const Layout& layout, FunctionRef<void()> write_tile);

}  // namespace weft::lower
