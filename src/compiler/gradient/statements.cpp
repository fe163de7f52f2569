#include "compiler/gradient/statements.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"

namespace weft::gradient {
namespace {

using Kind = Statement::Kind;

class Pruner {
  public:
    Pruner(const Pipeline& pipeline, const std::vector<StageId>& wanted)
        : pipeline_(pipeline), live_(wanted.begin(), wanted.end()) {}

    void run(Block& block) {
        find_variables(block);
        // A loop's body may write what an earlier statement of it reads.
        for (size_t before = 0; before != live_.size();) {
            before = live_.size();
            mark(block);
        }
        sweep(block);
    }

  private:
    bool is_live(const Statement& statement) const {
        const auto is_wanted = [&](StageId id) { return live_.contains(id); };
        const auto changes_wanted = [&](const Statement::Argument& argument) {
            return argument.is_changed && is_wanted(argument.array.value_or(0));
        };
        if (statement.kind < Kind::Call) return is_wanted(statement.stage);
        return std::ranges::any_of(statement.results, is_wanted) ||
               std::ranges::any_of(statement.arguments, changes_wanted) || changes_live_variable(statement.body, {});
    }

    /// Only a `var` from outside outlives a body. The body's own stages stand in several copies of it.
    bool changes_live_variable(const Block& body, std::unordered_set<StageId> inside) const {
        return std::ranges::any_of(body, [&](const Statement& statement) {
            if (statement.kind == Kind::Declare) inside.insert(statement.stage);
            if (statement.kind >= Kind::Declare) return changes_live_variable(statement.body, inside);
            return variables_.contains(statement.stage) && !inside.contains(statement.stage) &&
                   live_.contains(statement.stage);
        });
    }

    void find_variables(const Block& block) {
        for (const Statement& statement : block) {
            if (statement.kind == Kind::Declare) variables_.insert(statement.stage);
            find_variables(statement.body);
        }
    }

    /// Such a statement stays with the block that it is in.
    static bool steers(const Statement& statement) {
        return statement.kind == Kind::Let || statement.kind == Kind::Break ||
               (statement.kind == Kind::If && statement.body.size() == 1 && statement.body[0].kind == Kind::Break);
    }

    void mark(const Block& block) {
        for (auto statement = block.rbegin(); statement != block.rend(); ++statement) {
            if (!is_live(*statement) && !steers(*statement)) continue;
            mark(statement->body);
            for (const Statement::Argument& argument : statement->arguments) {
                if (argument.array) live_.insert(*argument.array);
            }
            for_each_node(pipeline_, expressions_in(*statement), [&](Expr expr) {
                if (pipeline_[expr].op == Op::Read) live_.insert(pipeline_[expr].stage());
            });
        }
    }

    void sweep(Block& block) {
        std::erase_if(block, [&](const Statement& statement) { return !is_live(statement) && !steers(statement); });
        for (Statement& statement : block) sweep(statement.body);
    }

    const Pipeline& pipeline_;
    std::unordered_set<StageId> live_;
    std::unordered_set<StageId> variables_;
};

}  // namespace

ExprList expressions_in(const Statement& statement) {
    ExprList all = statement.places;
    for (const auto& optional : {statement.value, statement.filter}) {
        if (optional) all.push_back(*optional);
    }
    for (const graph::Range& loop : statement.loops) all.insert(all.end(), {loop.begin, loop.end});
    for (const Statement::Argument& argument : statement.arguments)
        all.insert(all.end(), argument.values.begin(), argument.values.end());
    return all;
}

void prune(const Pipeline& pipeline, Block& block, const std::vector<StageId>& wanted) {
    Pruner(pipeline, wanted).run(block);
}

}  // namespace weft::gradient
