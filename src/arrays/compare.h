#pragma once

#include <optional>

#include "arrays/array.h"

namespace weft::arrays {

struct Difference {
    size_t count = 0;
    size_t first = 0;  ///< The index of the first element that differs.
};

/// Integers must be equal. Floats may be apart by `tolerance` times the largest finite magnitude in `expected`, and
/// any NaN equals any other. Both arrays have one type and shape.
std::optional<Difference> compare(const Array& actual, const Array& expected, double tolerance);

/// Room for the reordering and fusing that the language allows.
double usual_tolerance(Type type);

}  // namespace weft::arrays
