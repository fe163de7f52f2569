#pragma once

#include "arrays/array.h"

namespace weft::arrays {

/// Floats are uniform in 0..1, and integers over their whole range. The same seed gives the same values.
Result<Array> random_array(Type type, const Shape& shape, uint64_t seed);

}  // namespace weft::arrays
