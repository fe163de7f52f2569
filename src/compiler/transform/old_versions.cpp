#include "compiler/transform/old_versions.h"

#include <algorithm>
#include <span>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

/// Whether arithmetic spreads old values over more axes than they have, as an outer product does.
bool spreads_out(Pipeline& pipeline, Expr expr, const std::set<StageId>& old, int depth = 3) {
    const size_t axes = pipeline.algebra.variables_of(expr).size();
    return depth > 0 && is_scalar(pipeline[expr].op) && std::ranges::all_of(pipeline[expr].operands, [&](Expr operand) {
               return !reads_any(pipeline, {operand}, old) ||
                      (pipeline[operand].type != Type::Index && (pipeline.algebra.variables_of(operand).size() < axes ||
                                                                 spreads_out(pipeline, operand, old, depth - 1)));
           });
}

/// Adds the largest parts of `expr` that need the old version and not the update's own stage. Returns false if some
/// cannot be lifted out.
bool find_old_parts(Pipeline& pipeline, StageId id, Expr expr, const std::set<StageId>& old, std::set<Expr>& seen,
                    ExprList& parts) {
    if (!seen.insert(expr).second || !reads_any(pipeline, {expr}, old)) return true;
    const graph::Node node = pipeline[expr];
    if (!reads_stage(pipeline, {expr}, id) && node.type != Type::Index && !node.is_fusible() &&
        !spreads_out(pipeline, expr, old)) {
        parts.push_back(expr);
        return true;
    }
    return node.op != Op::Reduce && node.op != Op::If && node.op != Op::Read &&
           std::ranges::all_of(node.operands,
                               [&](Expr operand) { return find_old_parts(pipeline, id, operand, old, seen, parts); });
}

/// Returns the stages of `old` that anything after the update needs.
std::set<StageId> needed_later(Pipeline& pipeline, StageId id, const std::set<StageId>& old) {
    std::set<StageId> needed;
    for (const StageId later : std::span(std::ranges::find(pipeline.order, id) + 1, pipeline.order.end())) {
        Stage& stage = pipeline.stage(later);
        if (is_in_place(stage)) needed.insert(stage.source);
        for (const Access& access : accesses_of(pipeline, stage)) needed.insert(pipeline[access.read].stage());
    }
    std::erase_if(needed, [&](StageId stage) { return !old.contains(stage); });
    return needed;
}

void spare_copy(Pipeline& pipeline, StageId id) {
    const std::set<StageId> old = old_version_of(pipeline, id);
    if (old.empty()) return;
    const Stage update = pipeline.stage(id);
    const std::set<StageId> later = needed_later(pipeline, id, old);
    ExprList places = update.site;
    for (const graph::Range& loop : update.loops) places.insert(places.end(), {loop.begin, loop.end});
    ExprList parts;
    std::set<Expr> seen;
    if (later.contains(update.source) || reads_any(pipeline, places, old) ||
        !find_old_parts(pipeline, id, update.value, old, seen, parts))
        return;

    Region region{.conditions = pipeline.region(id).conditions};
    ExprList used = update.variables;
    for (const Expr variable : used) region.box.push_back(pipeline.region(id).box[axis_of(update, variable)]);
    for (const graph::Range& loop : parts.empty() ? std::vector<graph::Range>() : update.loops) {
        if (!is_fixed(pipeline, loop)) return;
        used.push_back(loop.variable);
        region.box.push_back({pipeline.sym(loop.begin), pipeline.sym(loop.end) - 1});
        region.conditions.push_back(region.box.back().extent() - 1);
    }
    // Each part has only the axes that it varies along, such as a pivot's column.
    const auto narrowed_to = [&](Expr part) {
        std::pair own(ExprList(), Region{.conditions = region.conditions});
        for (size_t axis = 0; axis < used.size(); ++axis) {
            if (!pipeline.algebra.depends_on(part, used[axis])) continue;
            own.first.push_back(used[axis]);
            own.second.box.push_back(region.box[axis]);
        }
        return own;
    };
    double stored = 0;
    for (const Expr part : parts) stored += pipeline.estimate_points(narrowed_to(part).second.box);
    for (const StageId stage : later) stored += pipeline.estimate_points(pipeline.region(stage).box);
    if (used.size() > 8 || stored > pipeline.estimate_points(pipeline.region(update.source).box)) return;

    index::Substitution replaced;
    for (const Expr part : parts) {
        const auto [axes, own] = narrowed_to(part);
        const ExprList variables = pipeline.variables_over(own.box, axes);
        index::Substitution renamed;
        for (size_t axis = 0; axis < axes.size(); ++axis) renamed[axes[axis]] = variables[axis];
        const StageId added = pipeline.add_pure(id, ".old", own, variables, pipeline.algebra.substitute(part, renamed));
        pipeline.snapshots.insert(added);
        replaced[part] = pipeline.read(added, pipeline.syms(axes));
    }
    pipeline.snapshots.insert(later.begin(), later.end());
    pipeline.stage(id).value = replace_in(pipeline, update.value, std::move(replaced));
}

}  // namespace

bool reads_any(Pipeline& pipeline, const ExprList& roots, const std::set<StageId>& stages) {
    bool reads = false;
    for_each_node(pipeline, roots, [&](Expr expr) {
        reads = reads || (pipeline[expr].op == Op::Read && stages.contains(pipeline[expr].stage()));
    });
    return reads;
}

std::set<StageId> old_version_of(Pipeline& pipeline, StageId update) {
    if (pipeline.entry.loops.empty() || pipeline.stage(update).kind != StageKind::Update) return {};
    const StageId source = pipeline.stage(update).source;
    const std::vector<Nest> nests = nests_of(pipeline.entry, pipeline.order);
    if (!nests[update] || nests[source] != nests[update]) return {};
    std::set<StageId> old = {source};
    for (const StageId id :
         std::span(std::ranges::find(pipeline.order, source), std::ranges::find(pipeline.order, update))) {
        Stage& stage = pipeline.stage(id);
        if (stage.kind == StageKind::Pure && !pipeline.snapshots.contains(id) &&
            reads_any(pipeline, roots_of(stage), old))
            old.insert(id);
    }
    return old;
}

void store_old_reads(Pipeline& pipeline) {
    for (const StageId id : std::vector(pipeline.order)) spare_copy(pipeline, id);
}

}  // namespace weft::transforms
