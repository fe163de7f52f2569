// The schedules near a given one. The scheduler's search prices them, and `weft tune` times them.
#pragma once

#include <set>
#include <vector>

#include "compiler/schedule/tiling.h"

namespace weft {

/// Returns the loops that differ in one number: the lanes, a block, the run or the depth. `stage` is expanded.
std::vector<Loops> loops_near(Pipeline& pipeline, const Machine& machine, const Loops& loops, const Stage& stage);

/// Returns plain loops for each other way to fill the lanes: along another axis, or as a team.
std::vector<Loops> other_forms(Pipeline& pipeline, const Machine& machine, const Loops& loops, const Stage& stage);

/// Returns the group with other tiles or steps. On a GPU the head's block and the threads move with them.
std::vector<Group> tilings_near(Pipeline& pipeline, const Machine& machine, const Group& group);

/// Returns the other places for each stage that a group computes. `forced` is from `forced_roots`.
std::vector<std::pair<StageId, Placement>> placements_near(Pipeline& pipeline, const Machine& machine,
                                                           const Group& group, const std::set<StageId>& roots,
                                                           const std::vector<bool>& forced);

}  // namespace weft
