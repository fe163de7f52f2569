#pragma once

#include <string>

#include "formatter/words.h"

namespace weft::formatter {

/// Returns the words as lines. Line breaks inside a statement stay, and more are added where a line is too long.
/// Indentation depends only on the breaks above it, so laying out the result changes nothing.
std::string lay_out(std::vector<Word> words);

}  // namespace weft::formatter
