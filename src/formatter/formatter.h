// The formatter's door. It changes only the white space between tokens.
#pragma once

#include <string>

#include "support/result.h"

namespace weft::formatter {

/// Returns a file's bytes laid out, in the encoding that they had. A path that ends in ".schedule" holds schedules, and
/// any other a program. Refuses text that does not parse, with a message that is ready to show.
Result<std::string> format_file(const std::string& path, const std::string& bytes);

}  // namespace weft::formatter
