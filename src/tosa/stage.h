#pragma once

#include "tosa/space.h"

namespace weft::tosa {

/// Returns the value of a stage's expression over its area, to the bit. Throws `Refusal` if the NPU cannot compute
/// that.
Value lower_expression(const Space& space, Expr expr);

}  // namespace weft::tosa
