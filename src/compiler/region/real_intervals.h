#pragma once

#include "compiler/index/algebra.h"
#include "compiler/lower/plan.h"
#include "support/function_ref.h"

namespace weft::region {

/// Inclusive.
struct Ends {
    lower::Register low = 0;
    lower::Register high = 0;
};

/// Has the plan bound what the float `value` gives when it is converted to an integer type that spans `limits`,
/// however a device rounds or fuses. `of_integer` bounds the integers that it is made from. None, if it holds data or
/// an operation beyond arithmetic and rounding.
std::optional<Ends> bound_conversion(const graph::Exprs& exprs, lower::PlanBuilder& plan, graph::Expr value,
                                     index::Interval limits, FunctionRef<std::optional<Ends>(graph::Expr)> of_integer);

}  // namespace weft::region
