#include "compiler/gradient/copies.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"

namespace weft::gradient {
namespace {

using Kind = Statement::Kind;
using Renaming = std::unordered_map<StageId, StageId>;

/// Changes what a statement reads, but for its body.
void redirect(Pipeline& pipeline, Statement& statement, const Renaming& renaming) {
    index::Substitution memo;
    const auto change = [&](Expr& root) {
        root = transform(pipeline, root, memo, [&](Expr expr) {
            const graph::Node& node = pipeline[expr];
            if (node.op != Op::Read || !renaming.contains(node.stage())) return expr;
            return pipeline.entry.exprs.make({Op::Read, node.type, renaming.at(node.stage()), node.operands});
        });
    };
    std::ranges::for_each(statement.places, change);
    if (statement.value) change(*statement.value);
    if (statement.filter) change(*statement.filter);
    for (graph::Range& loop : statement.loops) {
        change(loop.begin);
        change(loop.end);
    }
    for (Statement::Argument& argument : statement.arguments) std::ranges::for_each(argument.values, change);
}

/// Adds the stages that do not keep the values of their first statement.
void find_changing(const Block& block, std::unordered_set<StageId>& changing) {
    for (const Statement& statement : block) {
        if (statement.kind > Kind::Define && statement.kind <= Kind::Declare) changing.insert(statement.stage);
        for (const Statement::Argument& argument : statement.arguments) {
            if (argument.is_changed) changing.insert(argument.array.value_or(0));
        }
        find_changing(statement.body, changing);
    }
}

/// Returns the stage that a statement only copies.
std::optional<StageId> copied_by(Pipeline& pipeline, const Statement& statement) {
    if (statement.kind != Kind::Define) return std::nullopt;
    const graph::Node& value = pipeline[statement.value.value_or(0)];
    return value.op == Op::Read && value.operands == statement.places ? std::optional(value.stage()) : std::nullopt;
}

/// Returns the places of the copies that lead from a `var` to the statement at `last`, which writes it; or none.
std::vector<size_t> find_round_trip(Pipeline& pipeline, const Block& block, size_t last) {
    std::vector<size_t> copies;
    std::optional<StageId> link = copied_by(pipeline, block[last]);
    for (size_t i = last; link && i-- > 0;) {
        if (block[i].kind >= Kind::Call || block[i].stage != *link || block[i].kind == Kind::Assign ||
            block[i].kind == Kind::Add)
            continue;
        copies.push_back(i);
        link = copied_by(pipeline, block[i]);
        const auto declares_it = [&](const Statement& other) {
            return other.kind == Kind::Declare && other.stage == block[i].stage;
        };
        if (std::ranges::any_of(block, declares_it)) break;
        if (link == block[last].stage) return copies;
    }
    return {};
}

/// Makes the copy at `place`, and the updates of it that follow, updates of the `var`.
void update_variable(Pipeline& pipeline, Block& block, size_t place, StageId variable) {
    const StageId copy = block[place].stage;
    for (; block[place + 1].stage == copy &&
           (block[place + 1].kind == Kind::Assign || block[place + 1].kind == Kind::Add);
         ++place) {
        Statement& update = block[place] = block[place + 1];
        update.stage = variable;
        redirect(pipeline, update, {{copy, variable}});
    }
    block[place] = {.kind = Kind::Alias, .stage = copy, .arguments = {{variable}}};
}

void read_originals(Pipeline& pipeline, Block& block, const std::unordered_set<StageId>& changing, Renaming originals,
                    std::unordered_set<StageId> variables) {
    for (Statement& statement : block) {
        redirect(pipeline, statement, originals);
        read_originals(pipeline, statement.body, changing, originals, variables);
        if (statement.kind == Kind::Declare) variables.insert(statement.stage);
        const auto source = copied_by(pipeline, statement);
        // Any other stage's updates come straight after its definition.
        if (source && !changing.contains(statement.stage) && !variables.contains(*source))
            originals[statement.stage] = *source;
    }
}

}  // namespace

void skip_copies(Pipeline& pipeline, Block& block) {
    std::unordered_set<StageId> changing;
    find_changing(block, changing);
    read_originals(pipeline, block, changing, {}, {});
}

void change_in_place(Pipeline& pipeline, Block& block) {
    for (size_t last = block.size(); last-- > 0;) {
        change_in_place(pipeline, block[last].body);
        const std::vector<size_t> copies = find_round_trip(pipeline, block, last);
        for (const size_t place : copies) update_variable(pipeline, block, place, block[last].stage);
        if (!copies.empty()) block.erase(block.begin() + static_cast<ptrdiff_t>(last));
    }
}

}  // namespace weft::gradient
