// Samples at positions that data give are clamped into their array, which keeps neighbours from being read together.
// Nearly all of them are inside anyway.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

struct DataInterior {
    Expr condition = 0;  ///< No clamp acts.
    ExprList values;     ///< What the expressions are then.
};

/// Nothing unless some of the reads then lie side by side. Reductions and guarded arms are left alone.
std::optional<DataInterior> find_data_interior(Pipeline& pipeline, const ExprList& exprs);

/// The other way round: the condition that every sample of an array with a constant border lies outside, as in the
/// corners of a rotated image, and what the expressions are then.
std::optional<DataInterior> find_data_exterior(Pipeline& pipeline, const ExprList& exprs);

}  // namespace weft
