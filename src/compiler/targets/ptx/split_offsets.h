#pragma once

#include "compiler/ir/kernel.h"

namespace weft::ptx {

/// Rewrites each access's offset as a base, shared by all whose offsets differ by constants, and a `kPlain` `add` of
/// a constant that fits in the instruction.
void split_offsets(ir::Kernel& kernel);

}  // namespace weft::ptx
