#pragma once

#include "compiler/outline.h"
#include "compiler/schedule/names.h"
#include "compiler/schedule/tiling.h"

namespace weft {

/// Returns a group's candidates, each with just the directives in which it differs. `forced` is from `forced_roots`.
std::vector<Outline::Change> list_changes(Pipeline& pipeline, const Machine& machine, const StageNames& names,
                                          const Group& group, const Layout& layout, const std::set<StageId>& roots,
                                          const std::vector<bool>& forced);

}  // namespace weft
