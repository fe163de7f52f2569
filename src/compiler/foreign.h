// Entries that wrap code made elsewhere. docs/foreign-code.md says how that code is called.
#pragma once

#include "compiler/graph/entry.h"
#include "compiler/targets/target.h"

namespace weft {

/// Whether the entry's body is not what this target would run.
bool is_foreign_on(const graph::Entry& entry, const Target& target);

/// The variant that launches the entry's foreign code once, on packed arrays.
Result<bundle::Variant> wrap_foreign(const graph::Entry& entry, const Target& target);

}  // namespace weft
