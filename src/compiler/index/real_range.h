#pragma once

#include <limits>

#include "compiler/index/algebra.h"

namespace weft::index {

struct RealRange {
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
    bool may_be_nan = true;
};

/// Bounds a float expression on every device, whatever freedoms it takes with rounding.
RealRange real_range(Algebra& algebra, Expr expr);

}  // namespace weft::index
