// Between a variant's schedule and a block of the language.
#pragma once

#include "compiler/machines/machine.h"
#include "compiler/schedule/names.h"
#include "compiler/schedule/schedule.h"
#include "compiler/syntax/schedule.h"

namespace weft {

/// One `compute` line for each group. In an exact block they give this schedule again.
std::vector<ast::ScheduleLine> spell_schedule(Pipeline& pipeline, const Machine& machine, const StageNames& names,
                                              const Schedule& schedule);

ast::ScheduleLine spell_group(Pipeline& pipeline, const Machine& machine, const StageNames& names, const Group& group);

/// The schedule that a block asks for. Throws an `Error` at the line that cannot be carried out.
Schedule follow_schedule(Pipeline& pipeline, const Machine& machine, const Target& target, const StageNames& names,
                         const ast::Schedule& block);

}  // namespace weft
