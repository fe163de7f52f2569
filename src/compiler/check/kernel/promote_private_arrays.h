#pragma once

#include "compiler/ir/kernel.h"

namespace weft::check {

/// Keeps a small private array in registers when constants and the variables of constant loops give all its offsets,
/// and unrolls those loops. An access out of bounds stays an access, so that the interpreter still stops there.
void promote_private_arrays(ir::Kernel& kernel);

}  // namespace weft::check
