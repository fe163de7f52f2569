#pragma once

#include "compiler/index/algebra.h"
#include "support/function_ref.h"

namespace weft::index {

/// The values of the pure stages behind `value` that are not known yet, each after those that it reads. Working
/// through them in that order keeps a recursion from running down a whole chain. Short pipelines get an empty list.
ExprList unknown_upstream(const Algebra& algebra, Expr value, FunctionRef<bool(Expr)> is_known);

}  // namespace weft::index
