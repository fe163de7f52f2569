#pragma once

#include "compiler/ir/kernel.h"

namespace weft::passes {

/// Looks up each maths function whose arguments depend on `local_id.x` alone, such as an FFT's twiddles, in a table
/// that is worked out now. Every group would compute the same values again.
void tabulate_by_thread(ir::Kernel& kernel);

}  // namespace weft::passes
