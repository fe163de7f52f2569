// Answers about the names in a document: what one means, where it is declared, and which can stand at a place.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "lsp/declarations.h"
#include "lsp/workspace.h"

namespace weft::lsp {

struct Hover {
    std::string markdown;
    Range range;
};

struct Completion {
    /// With the protocol's numbers.
    enum class Kind : uint8_t { Function = 3, Field = 5, Variable = 6, Keyword = 14, Constant = 21, Type = 25 };

    std::string label;
    Kind kind = Kind::Keyword;
    std::string detail;
    std::string documentation;
};

class Navigator {
  public:
    Navigator(const Workspace& workspace, const Document& document);

    std::optional<Hover> hover(Position position) const;
    /// For the path of an import, it is the start of that file.
    std::optional<Place> definition(Position position) const;
    /// The nearest names come first. The editor picks those that match what has been typed.
    std::vector<Completion> completions(Position position) const;

  private:
    struct File {
        explicit File(SourceFile source);

        std::string path;
        Text text;
        Declarations declarations;
    };

    struct Meaning {
        const File* file = nullptr;
        const Declaration* declaration = nullptr;
    };

    const File& own() const { return files_.front(); }
    std::string_view name_at(Position position) const;
    std::vector<Meaning> visible_at(size_t offset) const;
    std::optional<Meaning> meaning_of(std::string_view name) const;

    const Workspace& workspace_;
    const Document& document_;
    std::deque<File> files_;  ///< The document's, and then those that it imports.
};

}  // namespace weft::lsp
