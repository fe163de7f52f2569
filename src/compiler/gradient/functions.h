// A `fn` that loops, and its derivatives, as source.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::gradient {

/// Throws `Error` unless `write_function` can take the `fn` that `call` calls.
void check_function(const Pipeline& pipeline, const graph::Node& call);

/// Returns the `fn` `name`, which gives the result of `code`; or with `by`, its derivative by the argument of that
/// number. That is found in forward mode, which needs no record of a loop's turns.
std::string write_function(Pipeline& pipeline, const ir::Kernel& code, const std::string& name,
                           std::optional<size_t> by);

}  // namespace weft::gradient
