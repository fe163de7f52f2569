#pragma once

#include <optional>
#include <span>

#include "compiler/scalar/scalar.h"

namespace weft {

/// The operand that a scalar operation returns unchanged whatever the unknown ones hold, if there is one: `x + 0`,
/// `x * 0` on integers, a select on a constant. `same` says that the last two operands are one value.
std::optional<size_t> surviving_operand(Op op, std::span<const std::optional<Scalar>> operands, bool same);

/// Whether every device gives the bits that `evaluate` gives. Folding any other operation would let one stage have two
/// values: the folded one where its operands happen to be known, and the device's elsewhere.
bool is_same_everywhere(Op op, Type type, std::span<const Scalar> operands);

}  // namespace weft
