#include "compiler/analysis/data_interior.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft {
namespace {

/// `min(max(base + offset, low), high)`, where only `base` depends on data.
struct Clamp {
    Expr base = 0;  ///< An `i32`.
    int64_t offset = 0;
    Sym low;
    Sym high;
    Expr position = 0;  ///< `base + offset`, as it is written.
};

std::optional<Clamp> as_clamp(Pipeline& pipeline, Expr subscript) {
    constexpr int64_t kFarthest = 64;
    Clamp clamp;
    for (const auto& [op, limit] : {std::pair(Op::Min, &clamp.high), std::pair(Op::Max, &clamp.low)}) {
        const graph::Node& node = pipeline[subscript];
        if (node.op != op) return std::nullopt;
        const size_t side = pipeline.algebra.is_fixed(node.operands[0]) ? 0 : 1;
        if (!pipeline.algebra.is_fixed(node.operands[side])) return std::nullopt;
        *limit = pipeline.sym(node.operands[side]);
        subscript = node.operands[1 - side];
    }
    clamp.position = subscript;
    const index::Linear& form = pipeline.algebra.linear(subscript);
    if (form.terms.size() != 1 || form.terms[0].factor != 1 || pipeline.algebra.is_exact(subscript))
        return std::nullopt;
    const graph::Node& atom = pipeline[form.terms[0].atom];
    if (atom.op != Op::Cast || pipeline[atom.operands[0]].type != Type::I32) return std::nullopt;
    clamp.base = atom.operands[0];
    clamp.offset = form.constant;
    // A sum that may wrap is one value to the algebra. Inside the array it has not wrapped.
    const graph::Node& sum = pipeline[clamp.base];
    const auto added =
        sum.op == Op::Add || sum.op == Op::Sub ? pipeline.entry.exprs.constant_of(sum.operands[1]) : std::nullopt;
    if (added && std::abs(added->as_int()) <= kFarthest) {
        clamp.base = sum.operands[0];
        clamp.offset += sum.op == Op::Add ? added->as_int() : -added->as_int();
    }
    return clamp;
}

}  // namespace

std::optional<DataInterior> find_data_interior(Pipeline& pipeline, const ExprList& exprs) {
    index::Substitution unclamped;
    std::map<Expr, Bounds> allowed;  // By base.
    std::map<Expr, std::set<int64_t>> offsets_along_rows;
    for (const Access& access : accesses_in(pipeline, exprs)) {
        if (!access.ranges.empty() || !access.conditions.empty()) continue;
        const graph::Node& read = pipeline[access.read];
        for (size_t axis = 0; axis < read.operands.size(); ++axis) {
            const auto clamp = as_clamp(pipeline, read.operands[axis]);
            if (!clamp) continue;
            const Bounds own = {clamp->low - clamp->offset, clamp->high - clamp->offset};
            Bounds& bounds = allowed.try_emplace(clamp->base, own).first->second;
            bounds = {max(bounds.low, own.low), min(bounds.high, own.high)};
            unclamped[read.operands[axis]] = (pipeline.sym(clamp->base) + clamp->offset).expr;
            // A constant border's tests pass too.
            for (const Expr test : {pipeline.algebra.op(Op::Le, {clamp->low.expr, clamp->position}),
                                    pipeline.algebra.op(Op::Lt, {clamp->position, (clamp->high + 1).expr})})
                unclamped[test] = pipeline.algebra.boolean(true);
            if (axis == row_axis(pipeline, read.stage())) offsets_along_rows[clamp->base].insert(clamp->offset);
        }
    }
    if (std::ranges::none_of(offsets_along_rows, [](const auto& entry) { return entry.second.size() > 1; }))
        return std::nullopt;

    DataInterior interior{pipeline.algebra.boolean(true)};
    for (const auto& [base, bounds] : allowed) {
        for (const Expr holds : {at_most(bounds.low, pipeline.sym(base)), at_most(pipeline.sym(base), bounds.high)})
            interior.condition = pipeline.algebra.op(Op::And, {interior.condition, holds});
    }
    for (const Expr expr : exprs)
        interior.values.push_back(transform(pipeline, expr, unclamped, [](Expr part) { return part; }));
    return interior;
}

std::optional<DataInterior> find_data_exterior(Pipeline& pipeline, const ExprList& exprs) {
    DataInterior exterior{pipeline.algebra.boolean(true)};
    index::Substitution outside;
    std::set<Expr> tests;
    // A test inside a loop or a guarded arm cannot be made beforehand.
    const auto is_enclosed = [](const Access& access) { return !access.ranges.empty() || !access.conditions.empty(); };
    if (std::ranges::any_of(accesses_in(pipeline, exprs), is_enclosed)) return std::nullopt;
    for_each_node(pipeline, exprs, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.op != Op::Select || pipeline[node.operands[1]].op != Op::Read ||
            pipeline.entry.exprs.reads(node.operands[2]) ||
            std::ranges::none_of(pipeline[node.operands[1]].operands,
                                 [&](Expr at) { return as_clamp(pipeline, at).has_value(); }))
            return;
        outside[expr] = node.operands[2];
        if (tests.insert(node.operands[0]).second)
            exterior.condition =
                pipeline.algebra.op(Op::And, {exterior.condition, pipeline.algebra.op(Op::Not, {node.operands[0]})});
    });
    if (outside.empty()) return std::nullopt;
    for (const Expr expr : exprs)
        exterior.values.push_back(transform(pipeline, expr, outside, [](Expr part) { return part; }));
    return exterior;
}

}  // namespace weft
