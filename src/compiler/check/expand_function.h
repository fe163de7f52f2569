#pragma once

#include <optional>

#include "compiler/check/context.h"
#include "compiler/check/entry_builder.h"

namespace weft::check {

/// Returns an element of the call's array argument with this number. It is used only where `path` holds.
using ArrayReader = FunctionRef<Expr(size_t array, const ExprList& subscripts, Expr path, Location location)>;

/// A call of a `fn` as graph expressions, so that index analysis sees through them: branches become selects, and short
/// loops are unrolled. Nothing when a loop is long or depends on run-time values, or an array's subscript does.
///
/// A table read that every call reaches is a plain read, held to the table's shape. One under a branch gives zero
/// outside it, since the branch may be what keeps it inside.
std::optional<ExprList> expand_function(Context& context, EntryBuilder& entry, const LoweredFunction& function,
                                        const ExprList& arguments, ArrayReader read_array, Location call);

}  // namespace weft::check
