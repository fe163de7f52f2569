#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// Completes any schedule, chosen or written, so that it cannot spoil a float sum:
///
///  - a stage that it computes in several places adds its terms in one order in all of them;
///  - an update that adds very many terms gets the stages in `remainders` or `tiered_scatters`.
void keep_sums_accurate(Pipeline& pipeline, const Machine& machine, Schedule& schedule);

/// Whether an expression has a reduction whose result depends on the order of its terms.
bool depends_on_order(const Pipeline& pipeline, Expr value);

}  // namespace weft
