// What the transforms of reductions share: a term's factors, its filter, and how it moves with its ranges.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "support/function_ref.h"

namespace weft::transforms {

/// Replaces each outermost reduction of a stage by what `rewrite` returns for it.
void replace_reductions(Pipeline& pipeline, StageId id, FunctionRef<Expr(Expr reduce)> rewrite);

/// A term that is `value` where all of `tests` hold, and elsewhere changes no total.
struct FilteredTerm {
    ExprList tests;
    Expr value = 0;
    Expr identity = 0;

    /// Returns the term as one expression.
    Expr guarded(Pipeline& pipeline) const;
};

/// For a sum, a minimum or a maximum of numbers.
std::optional<FilteredTerm> as_filtered(Pipeline& pipeline, const graph::Node& reduce);

/// Returns the operands of a nest of multiplications, or of its first few.
ExprList factors_of(const Pipeline& pipeline, Expr term);

/// Returns a product of several factors. If `model` may be fused into its sum, so may the last multiplication.
Expr multiply(Pipeline& pipeline, const ExprList& factors, const graph::Node& model);

/// Whether `variable` moves the term just as the range's own does, which makes the range a window along it.
bool slides_with(Pipeline& pipeline, Expr term, const graph::Range& range, Expr variable);

}  // namespace weft::transforms
