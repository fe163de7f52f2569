#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Spells out `round` of an `f64`, whose ties Mesa 22 sends toward zero.
void round_doubles_by_floor(ir::Kernel& kernel);

}  // namespace weft::passes
