#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "support/result.h"

namespace weft::syntax {

struct Token {
    enum class Kind : uint8_t { Name, Keyword, Number, String, Symbol, End };

    Kind kind = Kind::End;
    std::string_view text;  ///< Points into the source. A string keeps its quotes.
    Location location;
};

/// Splits normalised text into tokens, the last of which is `End`. Calls `fail` on what is no token.
std::vector<Token> tokenise(std::string_view text, uint32_t file);

/// The words that are no names.
std::span<const std::string_view> keywords();

}  // namespace weft::syntax
