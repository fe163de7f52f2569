#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/result.h"

namespace weft::tools {

/// A C99 header that holds a bundle's bytes, and for each entry structs of its arguments, functions that take them, and
/// for C++ a class. Its names start with the stem of `path`.
/// With a `symbol`, it refers to the bundle in an object file instead of holding it.
Result<std::string> typed_header(const std::vector<uint8_t>& bytes, const std::string& path,
                                 const std::string& symbol = "");

/// A file's stem, as a C identifier.
std::string identifier_for(const std::string& path);

}  // namespace weft::tools
