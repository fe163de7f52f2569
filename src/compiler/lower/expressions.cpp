// The writer's translation of expressions.
#include <algorithm>
#include <utility>

#include "compiler/analysis/interior.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/lower/reductions.h"
#include "compiler/lower/shared_terms.h"
#include "support/check.h"

namespace weft::lower {

using ir::flag::kPlain;

ir::Value KernelWriter::value(Expr expr) {
    if (pipeline[expr].type == Type::Index) return coordinate(pipeline.sym(expr));
    if (const auto known = recall(expr, Width::Value)) return *known;
    const auto other = regrouped_.find(expr);
    return remember(expr, Width::Value, other != regrouped_.end() ? value(other->second) : compute(expr));
}

ir::Values KernelWriter::values(const ExprList& exprs, const Team* team) {
    ExprList pending = outer_reductions(pipeline, exprs);
    std::erase_if(pending, [&](Expr reduce) { return recall(reduce, Width::Value).has_value(); });
    write_reductions(*this, pending, team);
    index::Substitution outer = std::exchange(regrouped_, share_terms(pipeline, exprs));
    ir::Values results;
    for (const Expr expr : exprs) results.push_back(value(expr));
    regrouped_ = std::move(outer);
    return results;
}

ir::Value KernelWriter::load(const graph::Node& read, ir::Value guard) {
    const Placed& placed = place(read.stage());
    return builder.load(placed.buffer, offset(placed.storage.offset(pipeline.syms(read.operands))), guard);
}

ir::Value KernelWriter::guarded(const graph::Node& node) {
    const ir::Value inside = value(node.operands[0]);
    const ir::Value otherwise = value(node.operands[2]);
    const graph::Node& then = pipeline[node.operands[1]];
    if (then.op == Op::Read)
        return builder.select(inside, load(without_idle_clamps(pipeline, then, node.operands[0]), inside), otherwise);
    const auto arm = [&] {
        const Scope scope(*this);
        return values({node.operands[1]});
    };
    return builder.if_else(inside, arm, [&] { return ir::Values{otherwise}; })[0];
}

ir::Value KernelWriter::compute(Expr expr) {
    const graph::Node& node = pipeline[expr];
    switch (node.op) {
        case Op::Const: return builder.constant({node.type, node.immediate});
        case Op::Cast:
            // What may size an array has the plan's value everywhere.
            if (!is_float(pipeline[node.operands[0]].type) || !pipeline.algebra.is_exact(expr)) break;
            [[fallthrough]];
        case Op::Dimension:
        case Op::Turn:
        case Op::Parameter: return builder.leaf(Op::Parameter, parameter_for(expr, node.type));
        case Op::Variable: WEFT_UNREACHABLE("a variable is used outside its loop");
        case Op::Read: return load(node, builder.boolean(true));
        case Op::If: return guarded(node);
        case Op::Reduce: return values({expr})[0];
        case Op::Select: {
            if (const auto result = skipped_term(node)) return *result;
            const graph::Node& then = pipeline[node.operands[1]];
            const bool is_border = !lowering.machine.is_gpu && then.op == Op::Read &&
                                   without_idle_clamps(pipeline, then, node.operands[0]).operands != then.operands;
            if (is_border) return guarded(node);  // One masked load is the cheaper.
            break;
        }
        default: break;
    }
    return node.op == Op::Call ? call(node) : operation(node, [&](Expr operand) { return value(operand); });
}

/// Branches round a costly term that a filter may rule out.
std::optional<ir::Value> KernelWriter::skipped_term(const graph::Node& select) {
    constexpr double kLeastCost = 16;
    if (select.immediate != kFiltered) return std::nullopt;
    const auto cost_of = [&](Expr expr) {
        return measure_work(pipeline, lowering.machine, pipeline.order.back(), expr).cost;
    };
    const Expr term = select.operands[1];
    if (cost_of(pipeline.entry.exprs.make(select)) - cost_of(select.operands[0]) < kLeastCost) return std::nullopt;
    const ir::Value otherwise = value(select.operands[2]);
    const auto arm = [&] {
        const Scope scope(*this);
        return values({term});
    };
    return builder.if_else(value(select.operands[0]), arm, [&] { return ir::Values{otherwise}; })[0];
}

ir::Value KernelWriter::call(const graph::Node& node) {
    const auto& [code, arrays] = pipeline.entry.functions[node.immediate];
    ir::Values operands;
    for (const Expr operand : node.operands) operands.push_back(value(operand));
    std::vector<std::optional<ir::BufferId>>& buffers = function_buffers_[node.immediate];
    buffers.resize(code.buffers.size());
    // Its arrays are its first buffers.
    for (size_t i = 0; i < arrays.size(); ++i) buffers[i] = buffer_of(arrays[i]);
    const auto stride = [&](const ir::Instruction& instruction) {
        const Scope scope(*this);
        const ir::Place place = ir::Place::of(instruction.immediate);
        return offset(storage_of(pipeline.entry.functions[node.immediate].arrays[place.buffer]).strides[place.axis]);
    };
    return inline_code(code, operands, buffers, stride)[0];
}

ir::Value fuse(ir::Builder& builder, Op sum, size_t position, ir::Values factors, ir::Value other) {
    if (sum == Op::Sub) {
        ir::Value& subtracted = position == 0 ? other : factors[0];
        subtracted = builder.op(Op::Neg, {subtracted});
    }
    return builder.op(Op::Fma, {factors[0], factors[1], other});
}

/// A product whose value has been given, as a recurrence's operands are, was rounded on its way.
bool KernelWriter::fuses(Expr product) const {
    return pipeline[product].is_fusible() && !recall(product, Width::Value);
}

ExprList KernelWriter::parts_of_term(Expr term) const { return fuses(term) ? pipeline[term].operands : ExprList{term}; }

ir::Value KernelWriter::accumulate(Op combiner, ir::Value total, Expr term, FunctionRef<ir::Value(Expr)> value_of) {
    const ExprList& factors = pipeline[term].operands;
    if (fuses(term)) return fuse(builder, combiner, 1, {value_of(factors[0]), value_of(factors[1])}, total);
    return builder.op(combiner, graph::combiner_operands(combiner, builder.type_of(total), total, value_of(term)));
}

ir::Value KernelWriter::operation(const graph::Node& node, FunctionRef<ir::Value(Expr)> value_of) {
    ir::Values operands;
    ir::Values factors;
    size_t position = 0;
    for (const Expr operand : node.operands) {
        if ((node.op == Op::Add || node.op == Op::Sub) && factors.empty() && fuses(operand)) {
            position = operands.size();
            for (const Expr factor : pipeline[operand].operands) factors.push_back(value_of(factor));
        } else {
            operands.push_back(value_of(operand));
        }
    }
    if (!factors.empty()) return fuse(builder, node.op, position, factors, operands[0]);
    return builder.emit({.op = node.op, .operands = operands, .location = node.location}, {node.type})[0];
}

ir::Value KernelWriter::bound(Sym index) {
    return integer(index, lowering.machine.is_gpu ? Width::Coordinate : Width::Bound);
}

bool KernelWriter::is_planned(Expr expr) {
    const ExprList& variables = pipeline.algebra.variables_of(expr);
    bool is_known = pipeline.algebra.is_exact(expr) &&
                    std::ranges::all_of(variables, [&](Expr variable) { return lowering.plan.is_bound(variable); });
    if (is_known && !own_turns.empty())
        for_each_node(pipeline, {expr}, [&](Expr part) { is_known = is_known && !own_turns.contains(part); });
    return is_known;
}

ir::Value KernelWriter::integer(Sym index, Width width) {
    if (const auto known = recall(index.expr, width)) return *known;
    const Type type = width == Width::Coordinate ? Type::I32 : Type::Index;
    // Outer loops first and the constant last, so that neighbouring accesses share all but their last additions.
    std::vector<index::Term> terms = index.linear().terms;
    const auto depth = [&](const index::Term& term) {
        const ExprList& variables = pipeline.algebra.variables_of(term.atom);
        return is_planned(term.atom) ? Expr{0} : variables.empty() ? Expr{1} : variables.back();
    };
    std::stable_sort(terms.begin(), terms.end(),
                     [&](const index::Term& a, const index::Term& b) { return depth(a) < depth(b); });
    ir::Value total = builder.integer(type, 0);
    for (const index::Term& term : terms) {
        const ir::Value scaled =
            builder.op(Op::Mul, {atom(term.atom, width), builder.integer(type, std::abs(term.factor))}, kPlain);
        total = builder.op(term.factor < 0 ? Op::Sub : Op::Add, {total, scaled}, kPlain);
    }
    return remember(index.expr, width,
                    builder.op(Op::Add, {total, builder.integer(type, index.linear().constant)}, kPlain));
}

ir::Value KernelWriter::atom(Expr expr, Width width) {
    const Type type = width == Width::Coordinate ? Type::I32 : Type::Index;
    const graph::Node& node = pipeline[expr];
    index::Algebra& algebra = pipeline.algebra;
    if (is_planned(expr)) {
        const Type held = algebra.range(expr).within(index::Interval::of(Type::I32)) ? Type::I32 : Type::Index;
        return builder.cast(type, builder.leaf(Op::Parameter, parameter_for(expr, held)), kPlain);
    }
    if (node.op == Op::Variable) {
        const auto bound_to = recall(expr, Width::Value);
        return builder.cast(type, bound_to ? *bound_to : compute(expr), kPlain);
    }
    if (node.op == Op::Cast)
        return builder.cast(type, builder.cast(Type::I32, value(node.operands[0]), kPlain), kPlain);
    if (width == Width::Offset && node.op != Op::Mul) return builder.cast(type, coordinate({&algebra, expr}), kPlain);

    ir::Values operands;
    for (const Expr operand : node.operands) {
        operands.push_back(pipeline[operand].type == Type::Bool ? value(operand) : integer({&algebra, operand}, width));
    }
    const bool divides_plainly = (node.op == Op::Div || node.op == Op::Rem) &&
                                 algebra.range(node.operands[0]).low >= 0 && algebra.range(node.operands[1]).low > 0;
    return builder.op(node.op, operands, divides_plainly || node.op == Op::Mul ? kPlain : 0);
}

}  // namespace weft::lower
