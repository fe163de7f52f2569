#pragma once

#include "compiler/compile.h"
#include "compiler/lower/lower.h"

namespace weft {

/// The variants that `compile_entry` would make, before any target has seen them.
Result<std::vector<lower::Lowered>> lower_variants(const graph::Program& program, const graph::Entry& entry,
                                                   const CompileOptions& options);

}  // namespace weft
