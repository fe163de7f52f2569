// What the compiler works out about a stage: its type, and the part of it that a run needs.
#pragma once

#include <optional>
#include <string>

#include "lsp/declarations.h"
#include "lsp/workspace.h"

namespace weft::lsp {

struct Inferred {
    std::string code;  ///< Such as "rows: f32[-2..H + 2, 0..W]". A family has a line for each member.
    std::string note;  ///< What the ranges mean, in Markdown.
};

/// `declaration` is one of `text`, which is the document's. Returns nothing unless it makes a stage, in a pipeline that
/// passes the checker.
std::optional<Inferred> infer(const Workspace& workspace, const Document& document, const Text& text,
                              const Declaration& declaration);

}  // namespace weft::lsp
