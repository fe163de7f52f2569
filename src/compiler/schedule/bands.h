// A *band* is a run of groups in one dispatch. They work on lines that never meet, such as the rows of an image or the
// members of a batch, so one task takes a few lines through all of them, and through all the turns of any steps.
#pragma once

#include <vector>

#include "compiler/schedule/choices.h"
#include "compiler/schedule/tiling.h"

namespace weft {

struct Band {
    size_t first = 0;  ///< Of the schedule's groups.
    size_t count = 0;
    /// The arrays that nothing outside it needs, which each task holds for its own lines only. With each, the axis of
    /// those.
    std::map<StageId, size_t> local;
};

/// Returns the longest runs of groups that ask to be fused, and can be.
std::vector<Band> find_bands(Pipeline& pipeline, const Machine& machine, const Schedule& schedule);

/// Fuses the groups around updates where that keeps their arrays in cache, but not those that `choices` places.
void fuse_groups(Pipeline& pipeline, const Machine& machine, Schedule& schedule, const Choices& choices);

}  // namespace weft
