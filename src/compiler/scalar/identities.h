#pragma once

#include <optional>
#include <span>

#include "compiler/scalar/scalar.h"

namespace weft {

/// The operand that a scalar operation returns unchanged whatever the unknown ones hold, if there is one: `x + 0`,
/// `x * 0` on integers, a select on a constant. `same` says that the last two operands are one value.
std::optional<size_t> surviving_operand(Op op, std::span<const std::optional<Scalar>> operands, bool same);

}  // namespace weft
