// An update in a loop's body often reads the version of its stage that it replaces. Copying the whole array for that,
// at each turn, could cost far more than the update.
#pragma once

#include <set>

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

/// Returns an update's source, and the earlier pure stages that depend on it. Empty unless the update is in a loop.
std::set<StageId> old_version_of(Pipeline& pipeline, StageId update);

bool reads_any(Pipeline& pipeline, const ExprList& roots, const std::set<StageId>& stages);

}  // namespace weft::transforms
