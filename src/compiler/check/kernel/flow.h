// What the text of a block says about how control leaves it.
#pragma once

#include <set>
#include <string>

#include "compiler/syntax/ast.h"

namespace weft::check {

struct Flow {
    std::set<std::string> assigned;  ///< Scalars' names, whichever declarations they mean.
    bool breaks = false;             ///< Not counting inner loops, as `continues` does not.
    bool continues = false;
    bool returns = false;
};

Flow flow_of(const ast::Block& block);

/// Control never reaches the block's end: it returns, breaks or continues.
bool always_exits(const ast::Block& block);
bool always_returns(const ast::Block& block);

}  // namespace weft::check
