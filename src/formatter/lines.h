#pragma once

#include <span>
#include <string>
#include <string_view>

namespace weft::formatter {

constexpr size_t kColumns = 120;

struct Line {
    std::string code;          ///< With its indentation.
    std::string_view comment;  ///< What follows the code, if anything.
};

/// Returns the number of characters in UTF-8 text.
size_t width_of(std::string_view text);

/// Returns the text of the lines. The comments of consecutive lines start in one column, where they fit there.
std::string join_lines(std::span<const Line> lines);

}  // namespace weft::formatter
