#pragma once

#include "compiler/targets/cpu/context.h"

namespace weft::cpu {

/// Loads from a varying offset by permuting registers, if a few of them hold the whole buffer.
std::optional<Terms> load_from_small_table(Context& context, const ir::Instruction& load);

}  // namespace weft::cpu
