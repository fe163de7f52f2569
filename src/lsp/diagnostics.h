#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lsp/text.h"
#include "lsp/workspace.h"

namespace weft::lsp {

struct Diagnostic {
    Range range;
    std::string message;
    std::optional<Place> origin;  ///< Of a mistake in another file. `range` is then the import that leads there.
};

/// Returns what `weft check` finds wrong with the document, for all of its entries.
std::vector<Diagnostic> diagnose(const Workspace& workspace, const Document& document);

}  // namespace weft::lsp
