// The size of a group's tiles. Placement works with drafts, which are refined once it is known what each group holds.
#pragma once

#include <set>

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/choices.h"
#include "compiler/schedule/tiling.h"

namespace weft {

/// `cost` is that of one element, with what it will likely compute for itself.
Group draft_group(Pipeline& pipeline, const Machine& machine, StageId head, double cost);
/// On a GPU: a whole row in each tile.
Group draft_rows(Pipeline& pipeline, const Machine& machine, StageId head, int threads);
Loops draft_member(Pipeline& pipeline, const Machine& machine, StageId id, const Group& group);

/// Where a GPU tile needs only a few rows of each of a member's many planes, one block takes them all, and no more.
void take_few_rows_at_once(Pipeline& pipeline, const Tiling& tiling, const Box& needed, Loops& member);

void refine_group(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots);

/// Gives a CPU's group the tiles and the step that suit its loops. `draft` is its layout with any earlier ones.
void fit_cpu_tiles(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots,
                   const Layout& draft);

/// Gives the plain form to each product whose loops suit only that, unless `choices` asks for its depth.
void drop_unfit_depths(Pipeline& pipeline, const Machine& machine, Group& group, const std::set<StageId>& roots,
                       const Choices& choices = {});

/// Moves a stage's group into that of its next update, where the same tiles suit both and so stay in cache.
void join_versions(Pipeline& pipeline, Schedule& schedule, const Choices& choices);

/// Whether `version` can be computed over the tiles of `group`.
bool shares_tiles(Pipeline& pipeline, StageId version, const Group& group);

double count_tiles(Pipeline& pipeline, const Group& group);

}  // namespace weft
