#pragma once

#include "compiler/schedule/contraction.h"

namespace weft::lower {

/// Takes a sum of products of narrow integers `count` terms at a time, if its operands fit that many to a word.
void pack_terms(Pipeline& pipeline, Contraction& contraction, int count);

}  // namespace weft::lower
