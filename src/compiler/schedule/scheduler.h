#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/choices.h"
#include "compiler/schedule/schedule.h"

namespace weft {

/// Rules propose a schedule, and a search takes the candidates near it that have a clearly lower price. The same input
/// gives the same schedule.
Schedule choose_schedule(Pipeline& pipeline, const Machine& machine, const Choices& choices = {});

/// Returns the likely time of all its groups, in nanoseconds, for the pipeline's present guesses.
double price_schedule(Pipeline& pipeline, const Machine& machine, const Schedule& schedule);

}  // namespace weft
