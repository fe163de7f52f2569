// The backward pass of an entry, as a pipeline. docs/gradients.md gives its signature.
#pragma once

#include <string>
#include <vector>

#include "compiler/graph/entry.h"

namespace weft {

/// Returns "blur_backward" for "blur", and "blur_backward<f32>" for "blur<f32>".
std::string backward_name(const std::string& entry);

/// Returns the source of a pipeline's backward pass. It gives the gradients of the inputs in `wanted`, or if that is
/// empty of all the float ones. An error's message is ready to show.
Result<std::string> gradient_source(const graph::Program& program, const graph::Entry& entry,
                                    const std::vector<std::string>& wanted);

/// Returns the program with the entry's backward pass among its entries. One that is written by hand is only checked.
Result<graph::Program> with_gradient(graph::Program program, const std::string& entry,
                                     const std::vector<std::string>& wanted);

}  // namespace weft
