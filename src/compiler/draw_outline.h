#pragma once

#include "compiler/machines/machine.h"
#include "compiler/outline.h"
#include "compiler/schedule/names.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// Fills in all but `Outline::schedule`.
Outline draw_outline(Pipeline& pipeline, const Machine& machine, const StageNames& names, const Schedule& schedule);

}  // namespace weft
