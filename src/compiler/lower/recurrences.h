// Recurrences that a GPU group shares.
#pragma once

#include "compiler/analysis/recurrence.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/schedule.h"

namespace weft::lower {

/// Walks every line of `box`. `update` is the stage, expanded.
void write_recurrence(KernelWriter& writer, const Loops& loops, const Stage& update, const Recurrence& recurrence,
                      const Box& box);

}  // namespace weft::lower
