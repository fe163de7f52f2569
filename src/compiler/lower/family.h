#pragma once

#include "bundle/description.h"
#include "compiler/bounds/pipeline.h"

namespace weft::lower {

/// The calls that an entry accepts, with the message for each that it refuses. Throws an `Error` for an index that
/// has no range, or that is outside its array in every run that uses it.
bundle::Family make_family(const Sources& sources, const graph::Entry& entry);

/// The same for an entry that was changed after it was normalised, and whose regions are not yet inferred.
bundle::Family make_family(const Sources& sources, Pipeline& pipeline);

}  // namespace weft::lower
