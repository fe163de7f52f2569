#pragma once

#include <string_view>

#include "compiler/syntax/ast.h"

namespace weft::syntax {

/// Parses normalised text, which is file number `file` of the `Sources`. A statement or a declaration with a mistake is
/// left out, and adds to `errors`. Calls `fail` on what is no token.
ast::File parse(std::string_view text, uint32_t file, std::vector<Error>& errors);

}  // namespace weft::syntax
