// The chain rule through one expression, from its root to its reads.
#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/gradient/functions.h"
#include "compiler/gradient/reverser.h"

namespace weft::gradient {
namespace {

Adjoint sum_of(graph::Exprs& exprs, const std::vector<Adjoint>& parts) {
    // Those under one mask are added first.
    std::map<Expr, Expr> by_mask;
    for (const auto& [value, taken] : parts) {
        const auto [total, is_new] = by_mask.try_emplace(taken, value);
        if (!is_new) total->second = exprs.op(Op::Add, {total->second, value});
    }
    if (by_mask.size() == 1) return {by_mask.begin()->second, by_mask.begin()->first};
    std::optional<Adjoint> all;
    const Expr always = exprs.constant(Scalar::of_bool(true));
    for (const auto& [taken, value] : by_mask) {
        const Expr part = masked(exprs, taken, value);
        all = all ? Adjoint{exprs.op(Op::Add, {all->value, part}), exprs.op(Op::Or, {all->taken, taken})}
                  : Adjoint{part, taken};
    }
    return {all.value_or(Adjoint()).value, by_mask.contains(always) ? always : all.value_or(Adjoint()).taken};
}

/// Whether a value has several active reads at other places than its own, each of which would compute the adjoint
/// again.
bool is_stencil(const Pipeline& pipeline, Expr root, const ExprList& variables,
                const std::unordered_set<StageId>& active) {
    int count = 0;
    for_each_node(pipeline, {root}, [&](Expr part) {
        const auto is_own = [&](Expr subscript) { return std::ranges::count(variables, subscript) > 0; };
        count += pipeline[part].op == Op::Read && active.contains(pipeline[part].stage()) &&
                         !std::ranges::all_of(pipeline[part].operands, is_own)
                     ? 1
                     : 0;
    });
    return count > 1;
}

/// Whether a gradient of 0 stays 0 all the way down, given finite data.
bool is_polynomial(const Pipeline& pipeline, Expr root) {
    bool is_so = true;
    for_each_node(pipeline, {root}, [&](Expr part) {
        const graph::Node& node = pipeline[part];
        const bool is_sum = node.op == Op::Reduce && node.reduction() == graph::Reduction::Sum;
        is_so = is_so && (!is_float(node.type) || node.op <= Op::Mul || is_sum || node.op == Op::Cast ||
                          node.op == Op::Read || node.op == Op::If || node.op == Op::Parameter);
    });
    return is_so;
}

}  // namespace

/// Gives an adjoint a stage, with its mask applied. `below` is what it goes on through.
Adjoint Reverser::stored(const Sweep& state, Adjoint adjoint, const Ranges& domain, Expr below) {
    if (!state.may_store || (exprs_[adjoint.value].op == Op::Read && adjoint.taken == algebra_.boolean(true)))
        return adjoint;
    const Expr value =
        lift(state.stage, "d_{}.part", masked(exprs_, adjoint.taken, adjoint.value), variables_of(domain));
    return {value, is_polynomial(pipeline_, below) ? algebra_.boolean(true) : adjoint.taken};
}

void Reverser::sweep(Sweep& state, Expr root, Adjoint adjoint, const Ranges& domain) {
    const ExprList variables = variables_of(domain);
    const auto value_of = [&](Expr part) { return known(state.stage, part, variables); };
    // An operand's id is below its user's.
    std::map<Expr, std::vector<Adjoint>, std::greater<>> waiting;
    if (is_active(root)) waiting[root] = {adjoint};
    for (const auto& [expr, parts] : waiting) {
        const graph::Node& node = exprs_[expr];
        Adjoint own = sum_of(exprs_, parts);
        if (own.taken == algebra_.boolean(false)) continue;
        if (node.op == Op::Read || node.op == Op::Parameter) {
            Contribution contribution{domain, {}, own};
            for (const Expr subscript : node.operands) contribution.subscripts.push_back(value_of(subscript));
            state.found.emplace_back(node.op == Op::Read ? node.stage() : scalars_.at(expr), std::move(contribution));
            continue;
        }
        if (node.op == Op::Call) check_function(pipeline_, node);
        if (node.op == Op::Bitcast) throw no_gradient_of_bits(node.location);
        if (node.op == Op::Reduce) {
            sweep_reduction(state, expr, own, domain);
            continue;
        }
        const bool fans_out =
            (node.op == Op::Add || node.op == Op::Sub) && is_stencil(pipeline_, expr, variables, active_);
        if (fans_out && domain.size() == stages_[state.stage].rank && exprs_[own.value].op != Op::Neg)
            own = stored(state, own, domain, expr);
        ExprList operands = node.operands;
        for (Expr& operand : operands) operand = value_of(operand);
        for (size_t i = 0; i < operands.size(); ++i) {
            const bool is_call = node.op == Op::Call;
            if ((!is_call && !is_differentiable(node.op, i)) || !is_active(node.operands[i])) continue;
            const Adjoint passed = is_call ? through_call(node, i, operands, own)
                                           : differentiate(exprs_, node.op, i, operands, value_of(expr), own);
            // A guard must reach its read as it is, and not as one of several.
            node.op == Op::If ? sweep(state, node.operands[i], passed, domain)
                              : waiting[node.operands[i]].push_back(passed);
        }
    }
}

/// Returns the gradient of one argument of a `fn` that loops.
Adjoint Reverser::through_call(const graph::Node& call, size_t argument, const ExprList& arguments, Adjoint adjoint) {
    const Type type = exprs_.type_of(arguments[argument]);
    if (!is_float(type) || !is_float(call.type)) throw no_gradient_of_bits(call.location);
    std::vector<graph::Function>& functions = pipeline_.entry.functions;
    const auto [number, is_new] = slopes_.try_emplace({call.immediate, argument}, functions.size());
    if (is_new) functions.push_back(graph::Function(functions[call.immediate]));
    const Expr slope = exprs_.make({Op::Call, gradient_type(call.type), number->second, arguments, call.location});
    return {exprs_.cast(gradient_type(type), exprs_.op(Op::Mul, {adjoint.value, slope})), adjoint.taken};
}

void Reverser::sweep_reduction(Sweep& state, Expr reduce, Adjoint adjoint, Ranges domain) {
    const graph::Node& node = exprs_[reduce];
    const Ranges outer = domain;
    const Expr result = known(state.stage, reduce, variables_of(outer));
    std::ranges::copy(node.ranges(), std::back_inserter(domain));
    const Expr term = known(state.stage, node.operands[0], variables_of(domain));
    const auto op = [&](Op which, ExprList operands) { return exprs_.op(which, std::move(operands)); };
    const auto number = [&](int value) { return exprs_.integer(node.type, value); };
    const auto over_terms = [&](const char* name, graph::Reduction reduction, Expr each) {
        return lift(state.stage, name, exprs_.reduce(reduction, each, node.ranges()), variables_of(outer));
    };
    if (node.reduction() == graph::Reduction::Sum) {
        adjoint = stored(state, adjoint, outer, reduce);
    } else if (node.reduction() == graph::Reduction::Product) {
        // The product of the other terms, which a quotient alone would miss at a zero.
        const Expr is_zero = op(Op::Eq, {term, number(0)});
        const Expr factor = op(Op::Select, {is_zero, number(1), term});
        const Expr zeros = over_terms("{}.zeros", graph::Reduction::Sum, exprs_.cast(Type::I32, is_zero));
        const Expr rest = over_terms("{}.rest", graph::Reduction::Product, factor);
        adjoint = {op(Op::Div, {op(Op::Mul, {adjoint.value, rest}), factor}),
                   op(Op::And, {adjoint.taken, op(Op::Eq, {zeros, exprs_.cast(Type::I32, is_zero)})})};
    } else {
        const Expr wins = op(Op::Eq, {term, result});
        const Expr ties = over_terms("{}.ties", graph::Reduction::Sum, exprs_.cast(node.type, wins));
        adjoint = stored(state, {op(Op::Div, {adjoint.value, ties}), adjoint.taken}, outer, reduce);
        adjoint.taken = op(Op::And, {adjoint.taken, wins});
    }
    sweep(state, node.operands[0], adjoint, domain);
}

void Reverser::pass_back(StageId stage, Expr root, Adjoint adjoint, const Ranges& domain) {
    Sweep state{stage};
    sweep(state, root, adjoint, domain);
    for (auto& [to, contribution] : state.found) pending_[to].push_back(std::move(contribution));
}

}  // namespace weft::gradient
