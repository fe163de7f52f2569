// The neighbours of a schedule. The search holds a partial block, to which each move adds a line or some directives,
// and the scheduler fits the rest around them.
#pragma once

#include <string>
#include <vector>

#include "compiler/outline.h"

namespace weft::cli {

struct Move {
    std::string group;                     ///< The head under which `lines` go; empty for the top of the block.
    std::vector<ast::ScheduleLine> lines;  ///< They have no inner ones.
    size_t dispatch = 0;                   ///< Which of the outline's it is meant to speed up.
    double promise = 1;                    ///< Against the other moves on that dispatch.

    /// "compute dst tile(y 64)", "keep rows block(y 2) in dst".
    std::string describe() const;
    void apply(ast::Schedule& block) const;
};

std::vector<Move> list_moves(const Outline& outline, bool is_gpu);

/// A partial block that spells out all that the outline's exact one implies.
ast::Schedule spelt_out(const Outline& outline, bool is_gpu);

}  // namespace weft::cli
