#pragma once

#include <optional>

#include "compiler/check/context.h"
#include "compiler/check/entry_builder.h"

namespace weft::check {

/// A call of a `fn` as a graph expression, so that index analysis sees through it: branches become selects, and short
/// loops are unrolled. Nothing when a loop is long or depends on run-time values, or an array's subscript does.
///
/// A table read that every call reaches is a plain read, held to the table's shape. One under a branch gives zero
/// outside it, since the branch may be what keeps it inside.
std::optional<Expr> expand_function(Context& context, EntryBuilder& entry, const LoweredFunction& function,
                                    const ExprList& arguments, Location call);

}  // namespace weft::check
