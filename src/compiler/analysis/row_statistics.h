#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Returns the stage itself if it has a reduction, or else one with a reduction from which it follows element by
/// element, as a row's mean does from its total.
std::optional<StageId> reduction_behind(Pipeline& pipeline, StageId id);

}  // namespace weft
