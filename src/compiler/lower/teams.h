// Joining what the members of a team hold.
#pragma once

#include "compiler/lower/kernel_writer.h"

namespace weft::lower {

/// The number of the thread in its group.
Sym thread_of(KernelWriter& writer);

/// Gives every member the result of a subgroup operation over the whole team: on the CPU its lanes, on a GPU the group.
ir::Value join_team(KernelWriter& writer, Op subgroup_op, ir::Value part);

}  // namespace weft::lower
