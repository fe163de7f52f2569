// Where the loops of a stepped stage run: inside one kernel, or in the plan, with dispatches for each turn.
#pragma once

#include <span>

#include "compiler/schedule/tiling.h"

namespace weft {

/// Whether each tile of a step's group takes all the turns by itself. It can if no tile reads what another writes.
bool turns_in_kernel(Pipeline& pipeline, const Machine& machine, const Group& group, const Tiling& tiling);

/// Whether one task on the CPU takes all the turns of a stage with several steps, which are these groups' heads.
bool turns_in_one_task(Pipeline& pipeline, const Machine& machine, std::span<const Group> groups);

/// Gives a step's group tiles that take all the turns, where that is the faster or the only way. Any other group is
/// left alone.
void tile_for_turns(Pipeline& pipeline, const Machine& machine, Group& group);

/// Whether the tiles of a stage's group may compute other stages for themselves.
bool can_keep_stages(Pipeline& pipeline, const Machine& machine, StageId head);
constexpr const char* kKeepsNoStages = "the tiles of a scan in parts, and on a GPU of any update, keep no stages";

}  // namespace weft
