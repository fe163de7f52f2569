// What the passes that make running products share.
#pragma once

#include "compiler/transform/transforms.h"

namespace weft::transforms {

/// Returns `value` with the stages spelt out that stand between a sum over `range` and the scores of its rows. Reads
/// that depend on `column` stay.
Expr gather_rows(Pipeline& pipeline, Expr value, const graph::Range& range, Expr column);

/// Returns a sum with the factors and divisors that are themselves reductions, such as the row's total, taken out.
Expr factorise(Pipeline& pipeline, Expr reduce);

/// Returns a region without its last axis.
Region rows_of(Region region);

/// The rows of a running product, as the stages see them that hold one value for each.
struct Rows {
    Region region;
    ExprList variables;  ///< Over that region.
    Syms place;          ///< The product's subscripts but the last, in those variables.
    /// Turns a value in those variables into one in the product's own, with nothing left to gather.
    FunctionRef<std::optional<Expr>(Expr)> restate;
};

/// Has the product's pass also store each stage that is still read and follows from its rows' peaks and sums.
void add_riders(Pipeline& pipeline, const Setting& setting, StageId product, const Rows& rows);

}  // namespace weft::transforms
