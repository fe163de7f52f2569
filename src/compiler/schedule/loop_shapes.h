// Blocks, vectors and teams: how one stage's elements are shared out.
#pragma once

#include "compiler/analysis/scan.h"
#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// `stage` is the stage `id`, with or without its inlined producers expanded.
Loops shape_loops(Pipeline& pipeline, const Machine& machine, StageId id, const Stage& stage);

/// As `shape_loops`, for the expanded stage. It keeps the whole planes of `draft`, on whose sharing placement counted.
Loops reshape_loops(Pipeline& pipeline, const Machine& machine, const Loops& draft, const Stage& stage);

int power_at_least(double value);
int power_at_most(double value);
int block_size(const Loops& loops);

/// On a GPU, whether several teams share each warp.
bool has_small_teams(Pipeline& pipeline, const Loops& loops);

/// Whether every outer reduction of an expression can be shared among a team.
bool can_team(Pipeline& pipeline, Expr value);

/// In a group's shared memory. With one copy for each lane, in a bank of its own, no two lanes ever collide.
int copies_of_bins(const Machine& machine, Sym bins);

}  // namespace weft
