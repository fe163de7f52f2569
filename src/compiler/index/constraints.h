// Whether a system of constraints on indices has a solution in integers.
#pragma once

#include "compiler/index/algebra.h"

namespace weft::index {

struct Constraints {
    Syms zeros;    ///< Each is 0.
    Syms margins;  ///< Each is at least 0.
};

/// Returns false only if no values of the variables, dimensions and parameters meet all the constraints. It sees into
/// divisions and remainders by constants, minima, maxima and selects. Any other atom is an unknown within its range.
bool may_hold(Algebra& algebra, const Constraints& constraints);

}  // namespace weft::index
