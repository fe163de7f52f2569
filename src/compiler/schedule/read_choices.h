#pragma once

#include "compiler/schedule/choices.h"
#include "compiler/schedule/names.h"
#include "compiler/syntax/schedule.h"

namespace weft {

/// Looks up a block's stages and axes. Throws an `Error` at whatever is unknown, out of range or contradictory.
Choices read_choices(Pipeline& pipeline, const Machine& machine, const StageNames& names, const ast::Schedule& block);

}  // namespace weft
