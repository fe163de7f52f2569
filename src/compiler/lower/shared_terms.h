#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::lower {

/// Neighbouring windows overlap, so their written-out reductions have terms in common. This gives each such reduction
/// under `roots` another order, in which those terms are joined only once. Float sums and products keep theirs.
index::Substitution share_terms(Pipeline& pipeline, const ExprList& roots);

}  // namespace weft::lower
