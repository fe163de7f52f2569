#include "compiler/check/kernel/flow.h"

#include <algorithm>

namespace weft::check {
namespace {

using ast::Statement;
using Kind = Statement::Kind;

void scan(std::span<const Statement> block, bool in_inner_loop, Flow& flow) {
    for (const Statement& statement : block) {
        const Kind kind = statement.kind;
        for (const ast::Expression& target : statement.targets) {
            if (kind == Kind::Assign) flow.assigned.insert(root_of(target).text);
        }
        if (statement.value && statement.value->kind == ast::Expression::Kind::Call)
            flow.calls.push_back(&*statement.value);
        flow.returns = flow.returns || kind == Kind::Return;
        flow.breaks = flow.breaks || (kind == Kind::Break && !in_inner_loop);
        flow.continues = flow.continues || (kind == Kind::Continue && !in_inner_loop);
        scan(statement.body, in_inner_loop || kind == Kind::For || kind == Kind::While, flow);
        scan(statement.otherwise, in_inner_loop, flow);
    }
}

bool never_ends(const ast::Block& block, bool only_by_return) {
    return std::ranges::any_of(block, [&](const Statement& statement) {
        switch (statement.kind) {
            case Kind::Return: return true;
            case Kind::Break:
            case Kind::Continue: return !only_by_return;
            case Kind::Nested: return never_ends(statement.body, only_by_return);
            case Kind::If:
                return never_ends(statement.body, only_by_return) && never_ends(statement.otherwise, only_by_return);
            case Kind::While:
                return statement.value->kind == ast::Expression::Kind::Boolean && statement.value->text == "true" &&
                       !flow_of(statement.body).breaks;
            default: return false;
        }
    });
}

}  // namespace

const ast::Expression& root_of(const ast::Expression& target) {
    const ast::Expression* root = &target;
    while (root->kind == ast::Expression::Kind::Index || root->kind == ast::Expression::Kind::Field)
        root = &root->operands.front();
    return *root;
}

Flow flow_of(std::span<const Statement> block) {
    Flow flow;
    scan(block, false, flow);
    return flow;
}

bool always_exits(const ast::Block& block) { return never_ends(block, false); }
bool always_returns(const ast::Block& block) { return never_ends(block, true); }

}  // namespace weft::check
