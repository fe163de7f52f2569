#pragma once

#include <string_view>

#include "compiler/scalar/scalar.h"
#include "support/result.h"

namespace weft::tools {

/// Reads a scalar argument, the same in every locale. A value that does not fit `type` is refused.
Result<Scalar> parse_literal(std::string_view text, Type type);

}  // namespace weft::tools
