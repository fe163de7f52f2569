#pragma once

#include "compiler/ir/kernel.h"

namespace weft::ir {

/// Holds a kernel against the rules of ir/kernel.h and scalar/op.h: scopes, counts and types.
Status validate(const Kernel& kernel);

}  // namespace weft::ir
