#pragma once

#include "compiler/check/check.h"
#include "compiler/syntax/ast.h"

namespace weft::check {

/// Reads the files of a kernel's `extern` clauses, and adds them to `sources`.
std::vector<graph::Foreign> load_foreign(Sources& sources, const ast::Routine& routine, FileReader read_file);

}  // namespace weft::check
