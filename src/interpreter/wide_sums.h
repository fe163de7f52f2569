#pragma once

#include "compiler/graph/entry.h"

namespace weft::interpreter {

/// Holds the totals of `f32` sums, scatters and running sums in `f64`, so that their error does not grow with their
/// length. The stages that it adds come last, though earlier ones read them.
void widen_sums(graph::Entry& entry);

}  // namespace weft::interpreter
