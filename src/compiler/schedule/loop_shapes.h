// Blocks, vectors and tiles. Placement works with drafts, which are refined once it is known what each group holds.
#pragma once

#include <set>

#include "compiler/bounds/pipeline.h"
#include "compiler/schedule/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft {

Loops draft_loops(Pipeline& pipeline, const Machine& machine, StageId id);
Loops draft_member(Pipeline& pipeline, const Machine& machine, StageId id, const Group& group);

/// `cost` is that of one element, with what it will likely compute for itself.
Group draft_group(Pipeline& pipeline, const Machine& machine, StageId head, double cost);

void refine_group(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots);

double count_tiles(Pipeline& pipeline, const Group& group);
int block_size(const Loops& loops);

/// Whether every outer reduction of an expression can be shared among a team.
bool can_team(Pipeline& pipeline, Expr value);

/// Whether a GPU's threads can share an update's loops.
bool can_scatter_atomically(Pipeline& pipeline, StageId update);

}  // namespace weft
