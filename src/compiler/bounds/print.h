// The stage graph as text, for people and for tests of transforms.
#pragma once

#include <string>

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Returns the stages that a run needs, in order, each with its region. docs/architecture.md describes the form.
std::string print(Pipeline& pipeline);

/// Returns one expression on one line, cut short if it is long.
std::string spell(Pipeline& pipeline, Expr expr);

}  // namespace weft
