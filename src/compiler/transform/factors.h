// The parts of a filter's term: its factors, and how it moves with its ranges.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

/// Returns the operands of a nest of multiplications, or of its first few.
ExprList factors_of(const Pipeline& pipeline, Expr term);

/// Returns a product of several factors. If `model` may be fused into its sum, so may the last multiplication.
Expr multiply(Pipeline& pipeline, const ExprList& factors, const graph::Node& model);

/// Whether `variable` moves the term just as the range's own does, which makes the range a window along it.
bool slides_with(Pipeline& pipeline, Expr term, const graph::Range& range, Expr variable);

}  // namespace weft::transforms
