// The protocol's names for files. An editor cannot open a file that is built into the compiler, so it gets a copy.
#pragma once

#include <string>
#include <string_view>

#include "support/result.h"

namespace weft::lsp {

/// Returns the path that a "file:" URI names, the built-in path for a copy, and any other URI as it is.
std::string path_of_uri(std::string_view uri);

/// For a built-in file, first writes its copy into the cache's folder.
Result<std::string> uri_of_path(const std::string& path);

}  // namespace weft::lsp
