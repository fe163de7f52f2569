#pragma once

#include "compiler/analysis/contraction.h"
#include "compiler/machines/machine.h"

namespace weft::lower {

/// Of four bytes in an `i32`. Flipping them adds 128 to each.
constexpr int32_t kSignBits = INT32_MIN | 0x808080;

/// Takes a sum of products of narrow integers a word of terms at a time, if the machine has a dot product for them.
void pack_terms(Pipeline& pipeline, const Machine& machine, Contraction& contraction);

}  // namespace weft::lower
