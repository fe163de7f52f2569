#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/kernel.h"

namespace weft::ir {

std::string print(const Kernel& kernel);

/// Reads what `print` writes.
Result<Kernel> parse(std::string_view text);

}  // namespace weft::ir
