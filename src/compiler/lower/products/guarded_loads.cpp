#include "compiler/lower/products/guarded_loads.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/analysis/interior.h"

namespace weft::lower {
namespace {

/// A border of zeros.
bool is_padding(const Pipeline& pipeline, const graph::Node& node) {
    if (node.op != Op::If && node.op != Op::Select) return false;
    const graph::Node& otherwise = pipeline[node.operands[2]];
    return !pipeline.entry.exprs.reads(node.operands[0]) && otherwise.op == Op::Const && otherwise.immediate == 0;
}

bool collect(const Pipeline& pipeline, Expr expr, ExprList& loads, std::unordered_set<Expr>& seen) {
    if (!pipeline.entry.exprs.reads(expr) || !seen.insert(expr).second) return true;
    const graph::Node& node = pipeline[expr];
    // A cast would wait for its load.
    if (node.op != Op::Cast && is_guarded_load(pipeline, expr)) {
        loads.push_back(expr);
        return true;
    }
    return is_scalar(node.op) &&
           std::ranges::all_of(node.operands, [&](Expr operand) { return collect(pipeline, operand, loads, seen); });
}

}  // namespace

bool is_guarded_load(const Pipeline& pipeline, Expr expr) {
    const graph::Node& node = pipeline[expr];
    if (node.op == Op::Cast) return is_guarded_load(pipeline, node.operands[0]);
    if (is_padding(pipeline, node)) return is_guarded_load(pipeline, node.operands[1]);
    return node.op == Op::Read && std::ranges::all_of(node.operands, [&](Expr subscript) {
               return guarded_loads_in(pipeline, subscript).has_value();
           });
}

std::optional<ExprList> guarded_loads_in(const Pipeline& pipeline, Expr expr) {
    ExprList loads;
    std::unordered_set<Expr> seen;
    return collect(pipeline, expr, loads, seen) ? std::optional(loads) : std::nullopt;
}

ir::Value guarded_load(KernelWriter& writer, Expr expr, ir::Value guard) {
    Pipeline& pipeline = writer.pipeline;
    graph::Node node = pipeline[expr];
    if (node.op == Op::Cast) return writer.builder.cast(node.type, guarded_load(writer, node.operands[0], guard));
    if (node.op != Op::Read) {
        const Expr inside = node.operands[0];
        guard = writer.builder.op(Op::And, {guard, writer.value(inside)});
        if (pipeline[node.operands[1]].op != Op::Read) return guarded_load(writer, node.operands[1], guard);
        node = without_idle_clamps(pipeline, pipeline[node.operands[1]], inside);
    }
    const KernelWriter::Scope scope(writer);
    for (const Expr subscript : node.operands) {
        for (const Expr inner : guarded_loads_in(pipeline, subscript).value_or(ExprList()))
            writer.define(inner, guarded_load(writer, inner, guard));
    }
    return writer.load(node, guard);
}

bool is_aligned_piece(KernelWriter& writer, const ExprList& loads) {
    Pipeline& pipeline = writer.pipeline;
    if (std::ranges::any_of(loads, [&](Expr load) { return pipeline[load].op != Op::Read; })) return false;
    const Storage& storage = writer.storage_of(pipeline[loads[0]].stage());
    const auto offset_of = [&](Expr load) { return storage.offset(pipeline.syms(pipeline[load].operands)); };
    const auto count = std::ssize(loads);
    for (int64_t i = 1; i < count; ++i) {
        if ((offset_of(loads[i]) - offset_of(loads[0])).number() != i) return false;
    }
    return (offset_of(loads[0]) % count).number() == 0 && (storage.size % count).number() == 0;
}

}  // namespace weft::lower
