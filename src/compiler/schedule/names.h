#pragma once

#include <string>
#include <unordered_map>

#include "compiler/bounds/pipeline.h"

namespace weft {

/// What a schedule calls each stage: its name, and "#2", "#3", ... after its later versions and namesakes.
std::unordered_map<StageId, std::string> schedule_names(Pipeline& pipeline);

/// The variable on a free axis, or the axis's number where that would be ambiguous.
std::string axis_name(Pipeline& pipeline, StageId id, size_t axis);

}  // namespace weft
