#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Whether a checked entry has a guarded read, or a `select` that could be part of an index.
bool has_conditions_on_indices(const graph::Entry& entry);

/// Removes the checker's guards. Where a read might otherwise be refused, its subscripts are clamped to the bounds that
/// its guard and their own `select`s imply, and the read is skipped outside them. That changes no value that is used,
/// and lets every later step bound the read by its usual means.
void narrow_guarded_reads(Pipeline& pipeline);

}  // namespace weft
