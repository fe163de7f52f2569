// What the text of a block says about how control leaves it.
#pragma once

#include <set>
#include <span>
#include <string>

#include "compiler/syntax/ast.h"

namespace weft::check {

struct Flow {
    std::set<std::string> assigned;  ///< The names that its assignments start with, whichever declarations they mean.
    std::vector<const ast::Expression*> calls;  ///< Those that are the whole value of a statement.
    bool breaks = false;                        ///< Not counting inner loops, as `continues` does not.
    bool continues = false;
    bool returns = false;
};

Flow flow_of(std::span<const ast::Statement> block);

/// Returns the name that `a`, `a[i][j]` or `a.0` starts with.
const ast::Expression& root_of(const ast::Expression& target);

/// Control never reaches the block's end: it returns, breaks or continues.
bool always_exits(const ast::Block& block);
bool always_returns(const ast::Block& block);

}  // namespace weft::check
