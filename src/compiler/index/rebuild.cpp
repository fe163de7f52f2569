// Making and remaking expressions of any type, so that the index arithmetic in them stays in normal form.
#include <algorithm>
#include <bit>

#include "compiler/index/algebra.h"

namespace weft::index {
namespace {

using graph::Node;

Sym bitwise(Op op, Sym a, Sym b) {
    if (op != Op::Shl && op != Op::Shr && a.number()) std::swap(a, b);
    if (const auto number = b.number(); number && std::abs(*number) <= INT32_MAX) {
        const auto is_power = [](int64_t value) {
            return value > 0 && std::has_single_bit(static_cast<uint64_t>(value));
        };
        if (op == Op::Shl && *number >= 0 && *number < 32) return a * (int64_t{1} << *number);
        if (op == Op::Shr && *number >= 0 && *number < 32) return a / (int64_t{1} << *number);
        if (op == Op::And && is_power(*number + 1)) return a % (*number + 1);
        if (op == Op::And && is_power(-*number)) return a / -*number * -*number;
        if (op == Op::Or && is_power(*number + 1)) return a / (*number + 1) * (*number + 1) + *number;
        if (op == Op::And && is_power(*number)) return a / *number % 2 * *number;
        if (op == Op::Xor && is_power(*number))
            return a / (2 * *number) * (2 * *number) + (-(a / *number % 2) + 1) * *number + a % *number;
        if (op == Op::Xor && is_power(*number + 1))
            return a / (*number + 1) * (*number + 1) + *number - a % (*number + 1);
    }
    return a.algebra->atom(op, {a.expr, b.expr});
}

/// An operation whose operands are indices, apart from a select's condition.
Expr exact_operation(Algebra& algebra, Op op, const ExprList& operands) {
    const Sym a{&algebra, operands[op == Op::Select ? 1 : 0]};
    const Sym b{&algebra, operands.back()};
    switch (op) {
        case Op::Neg: return (-a).expr;
        case Op::Not: return (-a - 1).expr;
        case Op::Abs: return max(a, -a).expr;
        case Op::Add: return (a + b).expr;
        case Op::Sub: return (a - b).expr;
        case Op::Mul: return (a * b).expr;
        case Op::Div: return (a / b).expr;
        case Op::CeilDiv: return (-(-a / b)).expr;
        case Op::Rem: return (a % b).expr;
        case Op::Min: return min(a, b).expr;
        case Op::Max: return max(a, b).expr;
        case Op::Select: return select(operands[0], a, b).expr;
        case Op::Le: return at_most(a, b);
        case Op::Lt:
            return proves_at_most(a + 1, b) || proves_at_most(b, a) ? at_most(a + 1, b)
                                                                    : algebra.exprs.op(op, operands);
        case Op::Eq:
        case Op::Ne:
            if (a == b) return algebra.boolean(op == Op::Eq);
            if (proves_at_most(a + 1, b) || proves_at_most(b + 1, a)) return algebra.boolean(op == Op::Ne);
            return algebra.exprs.op(op, operands);
        default: return bitwise(op, a, b).expr;
    }
}

bool stands_for_index(const graph::Exprs& exprs, Expr expr) {
    const Node& node = exprs[expr];
    return node.type == Type::I32 &&
           (node.op == Op::Const || node.op == Op::Dimension || node.op == Op::Parameter || node.op == Op::Turn ||
            (node.op == Op::Cast && exprs.type_of(node.operands[0]) == Type::Index));
}

/// Moves i32 arithmetic on coordinates into the algebra, where it cannot wrap.
std::optional<Expr> lift(Algebra& algebra, const Node& node, ExprList operands) {
    if (node.op > Op::Le || !std::all_of(operands.begin(), operands.end(),
                                         [&](Expr operand) { return stands_for_index(algebra.exprs, operand); })) {
        return std::nullopt;
    }
    for (Expr& operand : operands) operand = algebra.sym(operand).expr;
    if ((node.op == Op::Shl || node.op == Op::Shr) && !algebra.range(operands[1]).within({0, 31})) return std::nullopt;
    const Expr exact = exact_operation(algebra, node.op, operands);
    if (node.type == Type::Bool) return exact;
    if (!algebra.range(exact).within(Interval::of(Type::I32))) return std::nullopt;
    return algebra.exprs.cast(Type::I32, exact);
}

std::optional<Expr> table_element(Algebra& algebra, const Node& read, const ExprList& subscripts) {
    const graph::Stage& table = algebra.stages[read.stage()];
    if (table.kind != graph::StageKind::Table || table.stored || !table.shape) return std::nullopt;
    int64_t offset = 0;
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
        const int64_t at = Sym{&algebra, subscripts[axis]}.number().value_or(-1);
        const int64_t extent = Sym{&algebra, (*table.shape)[axis]}.number().value_or(0);
        if (at < 0 || at >= extent) return std::nullopt;
        offset = offset * extent + at;
    }
    return algebra.exprs.constant({table.type, table.data[offset]});
}

}  // namespace

Sym Algebra::sym(Expr expr) {
    const Node& node = exprs[expr];
    if (node.op == Op::Cast && node.type != Type::Index && !is_float(exprs.type_of(node.operands[0]))) {
        // Every index that is cast to i32 fits it.
        const Expr inner = node.operands[0];
        const bool was_index = exprs.type_of(inner) == Type::Index && node.type == Type::I32;
        if (was_index || (range(inner).high < INT64_MAX && range(inner).within(Interval::of(node.type))))
            return sym(inner);
    }
    return {this, exprs.cast(Type::Index, expr)};
}

Expr Algebra::op(Op op, ExprList operands) {
    const Type type = yields_bool(op) ? Type::Bool : exprs.type_of(operands.back());
    return rebuild({op, type}, std::move(operands));
}

Expr Algebra::rebuild(const Node& node, ExprList operands) {
    if (node.op == Op::Cast && node.type == Type::Index) return sym(operands[0]).expr;
    if (node.op == Op::Read) {
        if (const auto element = table_element(*this, node, operands)) return *element;
    } else if (node.op == Op::If) {
        if (const auto known = exprs.constant_of(operands[0])) return operands[known->bits != 0 ? 1 : 2];
    } else if (is_scalar(node.op) && node.op <= Op::Select) {
        if (exprs.type_of(operands.back()) == Type::Index) return exact_operation(*this, node.op, operands);
        if (const auto lifted = lift(*this, node, operands)) return *lifted;
    }
    return exprs.make({node.op, node.type, node.immediate, std::move(operands), node.location});
}

Expr Algebra::substitute(Expr expr, Substitution& substitution) {
    if (const auto found = substitution.find(expr); found != substitution.end()) return found->second;
    const Node& node = exprs[expr];
    if (node.operands.empty()) return expr;
    Expr result = 0;
    if (node.op == Op::Reduce) {
        result = substitute_reduction(node, substitution);
    } else if (node.type == Type::Index && linear(expr).factor_of(expr) == 0) {
        Linear total{.constant = linear(expr).constant};
        for (const Term& term : linear(expr).terms) total.add(linear(substitute(term.atom, substitution)), term.factor);
        result = sum(std::move(total)).expr;
    } else {
        ExprList operands = node.operands;
        for (Expr& operand : operands) operand = substitute(operand, substitution);
        result = rebuild(node, std::move(operands));
    }
    substitution[expr] = result;
    return result;
}

Expr Algebra::substitute_reduction(const Node& node, Substitution& substitution) {
    // A bound variable is renamed where it would be replaced, or would capture one in a replacement.
    Substitution inner;
    for (const Expr variable : variables_of(exprs.make(node))) {
        if (const auto found = substitution.find(variable); found != substitution.end()) inner.insert(*found);
    }
    const Substitution outer = inner;
    for (const graph::Range& bound : node.ranges()) {
        if (substitution.contains(bound.variable) || std::any_of(outer.begin(), outer.end(), [&](const auto& pair) {
                return depends_on(pair.second, bound.variable);
            })) {
            inner[bound.variable] = variable(exprs.name_of(bound.variable), range(bound.variable)).expr;
        }
    }
    Substitution& used = inner.size() == outer.size() ? substitution : inner;
    ExprList operands = node.operands;
    for (Expr& operand : operands) operand = substitute(operand, used);
    const auto term = exprs.constant_of(operands[0]);
    if (node.reduction() == graph::Reduction::Sum && term && term->as_float() == 0) return exprs.integer(node.type, 0);
    return exprs.make({node.op, node.type, node.immediate, std::move(operands), node.location});
}

const ExprList& Algebra::variables_of(Expr expr) {
    if (const auto found = variables_.find(expr); found != variables_.end()) return found->second;
    const Node& node = exprs[expr];
    ExprList all;
    if (node.op == Op::Variable) all.push_back(expr);
    for (const Expr operand : node.operands) {
        const ExprList& inner = variables_of(operand);
        all.insert(all.end(), inner.begin(), inner.end());
    }
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    if (node.op == Op::Reduce) {
        for (const graph::Range& bound : node.ranges()) std::erase(all, bound.variable);
    }
    return variables_[expr] = std::move(all);
}

bool Algebra::depends_on(Expr expr, Expr variable) {
    const ExprList& variables = variables_of(expr);
    return std::binary_search(variables.begin(), variables.end(), variable);
}

bool Algebra::is_planned_float(Expr expr) {
    if (const auto found = planned_floats_.find(expr); found != planned_floats_.end()) return found->second;
    constexpr Op kPlanned[] = {Op::Const, Op::Parameter, Op::Neg, Op::Abs,   Op::Add,   Op::Sub, Op::Mul,
                               Op::Div,   Op::Min,       Op::Max, Op::Round, Op::Floor, Op::Ceil};
    const Node& node = exprs[expr];
    const bool is_planned =
        node.op == Op::Cast
            ? exprs.type_of(node.operands[0]) == Type::I32 && is_fixed(node.operands[0])
            : std::ranges::count(kPlanned, node.op) > 0 &&
                  std::ranges::all_of(node.operands, [&](Expr operand) { return is_planned_float(operand); });
    return planned_floats_[expr] = is_planned;
}

bool Algebra::is_exact(Expr expr) {
    if (const auto found = exact_.find(expr); found != exact_.end()) return found->second;
    const Node& node = exprs[expr];
    bool exact = !is_float(node.type);
    if (node.op == Op::Cast && node.type == Type::I32 && exprs.type_of(node.operands[0]) == Type::F32) {
        exact = is_planned_float(node.operands[0]);
    } else if (!node.operands.empty()) {
        exact =
            is_scalar(node.op) && (node.type == Type::Index || node.type == Type::Bool) &&
            std::all_of(node.operands.begin(), node.operands.end(), [&](Expr operand) { return is_exact(operand); });
    }
    return exact_[expr] = exact && node.op != Op::Read && node.op != Op::Call;
}

}  // namespace weft::index
