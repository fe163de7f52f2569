#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/result.h"

namespace weft::tools {

/// Whether a header of this name is meant for TypeScript.
bool is_typescript(std::string_view path);

/// Declares the type `Entries`, from which the JavaScript module's own declarations work out the arguments and results
/// of each run. It imports nothing, so it serves wherever that module lies.
Result<std::string> typescript_header(const std::vector<uint8_t>& bytes);

}  // namespace weft::tools
