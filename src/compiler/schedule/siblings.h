// Groups with several outputs. Stages over one region that read the same memory are stored in one pass over it.
#pragma once

#include "compiler/machines/machine.h"
#include "compiler/schedule/choices.h"

namespace weft {

/// Returns why the stage `id`, which has a group of its own in `schedule`, cannot be stored by that of `head`; or null.
const char* sibling_problem(Pipeline& pipeline, const Schedule& schedule, StageId head, StageId id);

/// Whether the group's siblings, if any, are ones that a product can store.
bool has_only_riders(const Pipeline& pipeline, const Group& group);
constexpr const char* kProductsStoreRiders = "a product's group stores nothing else, but its own rows' peaks and sums";

/// Drops the group of the stage `id`, and has that of `head` store it.
void make_sibling(Schedule& schedule, StageId head, StageId id);

/// Makes siblings where that saves traffic, but not of the stages that `choices` places.
void join_siblings(Pipeline& pipeline, const Machine& machine, Schedule& schedule, const Choices& choices);

}  // namespace weft
