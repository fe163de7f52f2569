#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::syntax {

/// A file's bytes as `SourceFile::text` wants them. UTF-16 is converted; what is not valid stays for the lexer to name.
std::string normalise_text(std::string_view bytes);

struct Character {
    char32_t code = 0;
    size_t bytes = 0;
};

/// The character that starts a non-empty text, unless it is malformed UTF-8.
std::optional<Character> first_character(std::string_view text);

}  // namespace weft::syntax
