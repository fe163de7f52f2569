// The names that a file declares, and where each can be used. They are found among the tokens, without the parser,
// because a file is seldom whole while it is being typed.
#pragma once

#include <string>
#include <vector>

#include "lsp/text.h"

namespace weft::lsp {

struct Declaration {
    enum class Kind : uint8_t {
        Constant,
        Function,
        Entry,
        TypeParameter,
        Parameter,
        Dimension,
        Stage,
        Variable,
        Index
    };

    Kind kind = Kind::Variable;
    std::string_view name;     ///< A view of the text, as are the next two.
    std::string_view summary;  ///< A routine's signature, a parameter with its type, or a whole statement.
    std::string_view routine;  ///< The name of the one that it stands in. Empty for a declaration of the file.
    size_t visible_from = 0;   ///< Offsets, both included.
    size_t visible_to = SIZE_MAX;

    bool is_visible_at(size_t offset) const { return visible_from <= offset && offset <= visible_to; }
};

struct Declarations {
    std::vector<Declaration> names;         ///< In the order of the text.
    std::vector<std::string_view> imports;  ///< Their paths, as views of the text, without the quotes.
};

Declarations find_declarations(const Text& text);

/// Returns the `//` lines directly above a declaration's summary, without their marks, if it starts its line.
std::string comment_above(const Text& text, const Declaration& declaration);

}  // namespace weft::lsp
