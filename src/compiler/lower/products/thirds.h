// An `f32` is the exact sum of three `bf16`s, so matrix units can multiply it. Of the nine products of two operands'
// thirds, the three that are left out are together below 2^-22 of the whole, and of either sign.
#pragma once

#include <array>

#include "compiler/lower/products/multiplier.h"

namespace weft::lower {

/// Returns the thirds from the largest down, scaled up so that none is subnormal. If that overflows, one is NaN.
std::array<ir::Value, kThirds> cut_in_thirds(ir::Builder& builder, ir::Value value);

/// Adds a step of panels that hold thirds to finished `totals`, and waits for it.
ir::Values multiply_thirds(KernelWriter& writer, Multiplier& units, const Operands& left, const Operands& right,
                           int depth, ir::Values totals);

/// Thirds give no finite total where an operand is huge or not finite. If the group has such a total, this has all its
/// threads take the product again by `multiply_plainly`, and puts that in its place.
ir::Values mend_totals(KernelWriter& writer, ir::Values totals, FunctionRef<ir::Values()> multiply_plainly);

}  // namespace weft::lower
