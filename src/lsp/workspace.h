// Files as the editor's user sees them: an open document hides what is on the disk.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/sources.h"

namespace weft::lsp {

struct Document {
    std::string path;
    std::string text;  ///< As the editor sent it.
    int64_t version = 0;
    bool may_be_stale = false;  ///< A message that could not be read has come since, and may have changed it.
};

struct Workspace {
    std::map<std::string, Document> documents;  ///< By URI.

    /// Returns the bytes of a document, a built-in file or an ordinary file.
    Result<std::string> read(const std::string& path) const;

    /// Returns the file that `import "name";` means in the file at `path`, with its text normalised.
    std::optional<SourceFile> imported(const std::string& path, std::string_view name) const;

    /// Returns the URI of the file's document, if it is open, and otherwise one made from its path.
    Result<std::string> uri_of(const std::string& path) const;
};

}  // namespace weft::lsp
