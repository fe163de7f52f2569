// Blocks, vectors and teams: how one stage's elements are shared out.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/schedule/machine.h"
#include "compiler/schedule/scan.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// `stage` is the stage `id`, with or without its inlined producers expanded.
Loops shape_loops(Pipeline& pipeline, const Machine& machine, StageId id, const Stage& stage);

/// As `shape_loops`, for the expanded stage. It keeps the whole planes of `draft`, on whose sharing placement counted.
Loops reshape_loops(Pipeline& pipeline, const Machine& machine, const Loops& draft, const Stage& stage);

int power_at_least(double value);
int power_at_most(double value);
int block_size(const Loops& loops);

/// Whether every outer reduction of an expression can be shared among a team.
bool can_team(Pipeline& pipeline, Expr value);

bool can_team_scan(const Machine& machine, const Scan& scan);
/// The neighbours that a GPU's thread scans alone. An odd number keeps the threads in different banks.
int longest_scan_run(int bytes);

/// Whether a GPU's threads can share an update's loops.
bool can_scatter_atomically(Pipeline& pipeline, StageId update);
/// In a group's shared memory. With one copy for each lane, in a bank of its own, no two lanes ever collide.
int copies_of_bins(const Machine& machine, Sym bins);

}  // namespace weft
