// A file's text, and the three ways to name a place in it: bytes, the compiler's characters and the protocol's UTF-16.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/syntax/lexer.h"

namespace weft::lsp {

/// Both count from 0, and `character` counts UTF-16 units.
struct Position {
    size_t line = 0;
    size_t character = 0;
};

struct Range {
    Position start;
    Position end;
};

/// A range in some file.
struct Place {
    std::string path;
    Range range;
};

/// A place beyond a line's end, or the text's, is taken to be that end.
class Text {
  public:
    /// Takes normalised text, which need not be a program.
    explicit Text(std::string text);
    Text(const Text&) = delete;  // The tokens point into it.
    Text& operator=(const Text&) = delete;

    std::string_view view() const { return text_; }
    /// Returns a line without its ending.
    std::string_view line(size_t number) const;
    /// Those of a line stop before the first thing that is no token. There is no `End`.
    const std::vector<syntax::Token>& tokens() const { return tokens_; }

    size_t offset_of(Position position) const;
    size_t offset_of(Location location) const;
    /// `part` is a view of this text.
    size_t offset_of(std::string_view part) const { return part.begin() - view().begin(); }
    Position position_of(size_t offset) const;
    Range range_of(std::string_view part) const;
    /// Returns the range of the token that starts there, or else of one character.
    Range range_at(Location location) const;

    /// Returns how many tokens start before the offset.
    size_t tokens_before(size_t offset) const;

  private:
    void tokenise_line(std::string_view line);

    std::string text_;
    std::vector<size_t> line_starts_;
    std::vector<syntax::Token> tokens_;
};

}  // namespace weft::lsp
