// Sums and maxima over neighbouring elements, as convolutions and pools.
#pragma once

#include "tosa/space.h"

namespace weft::tosa {

/// Returns a weighted sum of one array's elements, whether it is a reduction or is written out. Its weights may differ
/// along one axis. Throws `Refusal` for anything else.
Value lower_filter(const Space& space, Expr expr);

/// Returns a maximum over a rectangle. Throws `Refusal` for any other reduction.
Value lower_pool(const Space& space, Expr expr);

}  // namespace weft::tosa
