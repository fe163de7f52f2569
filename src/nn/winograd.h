// Convolutions with 3 x 3 filters in Winograd's form. Its error follows the magnitudes in a whole tile, which the
// language allows of no sum, so no transform may choose it. A model's layers promise less.
#pragma once

#include "nn/ops.h"

namespace weft::nn {

/// As `convolve` with one group. Returns nothing where the form does not apply, or would not pay.
std::optional<Value> convolve_in_tiles(Network& network, const Value& value, const Value& filters,
                                       const Windows& windows);

}  // namespace weft::nn
