// The files of std/, which are built into the compiler.
#pragma once

#include <optional>
#include <string_view>

namespace weft {

/// What the path of such a file starts with, among a program's sources.
constexpr const char* kBuiltInFolder = "<weft>/";

/// Returns the text of "std/image.weft" or its kin.
std::optional<std::string_view> standard_source(std::string_view path);

}  // namespace weft
