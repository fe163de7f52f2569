#pragma once

#include <string>
#include <string_view>

namespace weft::syntax {

/// Stands before each byte that could not be decoded, for the lexer to name.
constexpr char kInvalidMark = '\xFF';

/// Returns a file's bytes as `SourceFile::text` wants them. They are UTF-8, or UTF-16 after a byte-order mark.
std::string normalise_text(std::string_view bytes);

/// Returns valid normalised text with the encoding, the byte-order mark and the first line ending of `original`.
std::string encode_like(std::string_view text, std::string_view original);

}  // namespace weft::syntax
