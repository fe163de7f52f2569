#pragma once

#include <map>
#include <string>

#include "compiler/check/types.h"
#include "compiler/graph/entry.h"
#include "support/function_ref.h"

namespace weft::check {

using graph::Expr;
using graph::ExprList;
using graph::StageId;

/// An entry's graph while it is made. Pipelines that it calls add to the same one.
class EntryBuilder : public graph::Entry {
  public:
    /// Refuses a stage that passes a limit.
    StageId add(graph::Stage stage);
    Expr read(StageId stage, ExprList subscripts, Location location);
    StageId table_stage(const Table& table);
    /// A stage that holds `value` all over `shape`, and cannot be read outside it.
    StageId filled(const std::string& name, Expr value, const ExprList& shape, Location location);
    /// `source` within `shape`, which cannot be read outside it.
    StageId cut(const std::string& name, StageId source, const ExprList& shape, Location location);
    StageId copy(const std::string& name, StageId source, Location location);
    /// Gives a scalar that reads arrays or loops a stage of its own, so that it is computed once.
    Expr settle(const std::string& name, Expr value, Location location);
    /// Rebuilds an expression so that it reads `to` in place of `from`.
    Expr redirect(Expr expr, StageId from, StageId to);
    /// Rebuilds an expression from its leaves up. `rule` gets each part as it was, and with its new operands.
    Expr rebuild(Expr expr, FunctionRef<Expr(const graph::Node& old, graph::Node&& made)> rule);
    bool reads_stage(Expr expr, StageId stage) const;
    /// The variables that no reduction inside binds, oldest first.
    ExprList free_variables(Expr expr) const;
    /// Gives an expression a stage over its free variables, and returns the read that stands for it.
    Expr lift(const std::string& name, Expr value, Location location);
    /// Returns `end - begin` of two i32s, with the terms that they share left out.
    Expr difference(Expr end, Expr begin);
    /// Returns a stage with the values of one that has a shape, which is stored whole and never changes.
    StageId held(StageId source, Location location);
    /// Calls `visit` once on each distinct part of an expression.
    template <typename Visit>
    void for_each_part(Expr root, const Visit& visit) const {
        for (const Expr part : parts_of(root)) visit(exprs[part]);
    }

    /// Checks `condition` now if it can, otherwise before the run. In `message`, "{0}" stands for `values[0]`.
    void require(Expr condition, const std::string& message, const ExprList& values, Location location);
    /// Requires an integer to lie in 0..=INT32_MAX, and returns it as an i32.
    Expr require_extent(Expr extent, const std::string& what, Location location);
    void require_equal(Expr a, Expr b, const std::string& message, Location location);
    /// Refuses a chain of operations that would overflow the stack of a later pass.
    void require_shallow(Expr expr, Location location);

    /// What the names of a called entry's stages start with: "blur.", then "blur#2.".
    std::string next_prefix(const std::string& callee);

    std::map<std::pair<const ast::Routine*, Types>, uint32_t> function_numbers;
    std::optional<uint32_t> open_loop;  ///< The innermost of those whose bodies are being checked.

  private:
    struct Measure {
        uint32_t depth = 0;
        bool costly = false;
    };

    const Measure& measure(Expr expr);
    ExprList parts_of(Expr root) const;
    graph::Stage shaped(const std::string& name, const ExprList& shape, Location location);

    std::vector<Measure> measures_;
    std::map<const Table*, StageId> tables_;
    std::map<std::string, int> calls_;
};

/// An identifier that every target takes, unique if `number` is.
std::string code_name(const std::string& name, size_t number);

}  // namespace weft::check
