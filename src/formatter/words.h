// Tokens as the formatter sees them: with their comments, their spacing and their place among the brackets.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/syntax/schedule.h"

namespace weft::formatter {

/// A place where a long line may break, best first. Operators come last, the loosest first.
enum class Split : uint8_t {
    Clause,    ///< Before `where`, `grid` and their kin.
    Ranges,    ///< Before the `for` of a reduction or an update.
    Filter,    ///< Before its `if`.
    Comma,     ///< After one.
    Arrow,     ///< Before `->`.
    Value,     ///< After `=` or its kin.
    Operator,  ///< Before a binary operator. Its precedence is added to this.
    Never = UINT8_MAX,
};

struct Comment {
    std::string_view text;
    bool follows_blank_line = false;
};

constexpr size_t kNoWord = SIZE_MAX;

struct Word {
    enum class Role : uint8_t { Plain, Opens, Closes };

    std::string_view text;
    std::vector<Comment> comments_above;  ///< Each has a line to itself.
    std::string_view comment_after;
    bool starts_line = false;
    bool follows_blank_line = false;
    bool follows_space = false;
    Role role = Role::Plain;
    bool is_block = false;  ///< A brace around statements, not around the value of an expression.
    Split split = Split::Never;
    size_t parent = kNoWord;   ///< The bracket that it stands in.
    size_t partner = kNoWord;  ///< Of a bracket.
    size_t head = 0;           ///< The first word of its statement, or of its item in a list.
};

/// Reads normalised text that parses, and holds these schedules. The last word is empty, and has the final comments.
std::vector<Word> read_words(std::string_view text, const std::vector<ast::Schedule>& schedules);

/// Whether the word stands directly in a file or between braces.
inline bool is_among_statements(const std::vector<Word>& words, const Word& word) {
    return word.parent == kNoWord || words[word.parent].text == "{";
}

}  // namespace weft::formatter
