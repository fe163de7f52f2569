// Placement. Stages are taken from the outputs back, so that each is decided knowing exactly how it is read: inlined,
// kept in the tiles of the groups that read it, or stored whole as the head of a new group.
#pragma once

#include <map>

#include "compiler/schedule/choices.h"

namespace weft {

/// Places that stages take if the machine's limits allow, whatever they seem to cost.
using Wishes = std::map<StageId, Placement>;
/// For each stage that the rules have weighed: high if its cost is, and if its other place came close.
using Doubts = std::map<StageId, double>;

/// Returns groups with drafts of their loops and tiles.
Schedule place_stages(Pipeline& pipeline, const Machine& machine, const Choices& choices, const Wishes& wishes,
                      Doubts& doubts);

/// The `Pure` stages that must live in global memory: results, and whatever is changed in place or given to a kernel.
std::vector<bool> forced_roots(Pipeline& pipeline);

}  // namespace weft
