// The turns of a blocked factorisation or solve come in *stretches*, each of which starts with a product.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

constexpr int64_t kStretch = 32;

/// Returns how many turns of its stretch have gone before the present one.
Sym turns_into_stretch(Pipeline& pipeline, const graph::Range& loop);

/// Whether a stage is a step that is computed only in the first turn of each stretch of its innermost loop.
bool opens_stretch(Pipeline& pipeline, StageId id);

}  // namespace weft
