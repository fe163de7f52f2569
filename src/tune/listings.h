// The cost model's workings as text, for people and for `python -m bench model`.
#pragma once

#include <string>

#include "compiler/outline.h"

namespace weft::tools {

/// Returns each dispatch's price, and the resources that make it up.
std::string list_prices(const Outline& outline);

/// Returns the exact block of each candidate that can be carried out, under a comment with its change.
Result<std::string> list_candidates(const graph::Program& program, const graph::Entry& entry,
                                    const CompileOptions& options);

}  // namespace weft::tools
