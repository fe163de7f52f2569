// Lets the runtime stop a group that runs for long: its loops read `CpuLaunch::interrupt` now and then.
#pragma once

#include <optional>

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Returns how many turns a `for` or a `while` may take between two polls; nothing if it ends soon enough without any.
std::optional<int64_t> turns_between_polls(const Context& context, const ir::Instruction& loop);

/// Leaves the kernel if the run has been interrupted.
void poll_interrupt(Context& context);

}  // namespace weft::cpu
