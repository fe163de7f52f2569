// The search holds a partial block, to which each move adds a line or some directives, and the scheduler fits the rest
// around them.
#pragma once

#include <string>
#include <vector>

#include "compiler/outline.h"

namespace weft::tools {

using Move = Outline::Change;

/// "compute dst tile(y 64)", "keep rows block(y 2) in dst".
std::string describe(const Move& move);

void make_move(const Move& move, ast::Schedule& block);

/// A partial block that spells out all that the outline's exact one implies.
ast::Schedule spelt_out(const Outline& outline, bool is_gpu);

}  // namespace weft::tools
