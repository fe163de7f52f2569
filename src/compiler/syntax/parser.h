#pragma once

#include <string_view>

#include "compiler/syntax/ast.h"

namespace weft::syntax {

/// Parses normalised text, which is file number `file` of the `Sources`. Calls `fail` on a mistake.
ast::File parse(std::string_view text, uint32_t file);

}  // namespace weft::syntax
