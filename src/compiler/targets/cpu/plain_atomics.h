#pragma once

#include "compiler/ir/kernel.h"

namespace weft::cpu {

/// `atomic_or(a[i], 0)` is how a kernel reads what others are changing, and an `atomic_exchange` whose result is unused
/// is how it writes. A processor's own loads and stores of a word are atomic, and can be vectors. Not for code that
/// waits for another core, since such a load may be moved out of a loop.
void make_atomics_plain(ir::Kernel& kernel);

}  // namespace weft::cpu
