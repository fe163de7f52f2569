#pragma once

#include "compiler/analysis/contraction.h"
#include "compiler/machines/machine.h"

namespace weft::lower {

/// Takes a sum of products of narrow integers a word of terms at a time, if the machine has a dot product for them.
void pack_terms(Pipeline& pipeline, const Machine& machine, Contraction& contraction);

}  // namespace weft::lower
