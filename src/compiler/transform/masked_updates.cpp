#include <algorithm>

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/nest.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/old_versions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".masked";

/// Whether a pure stage's value reads only what exists, all over the stage's region.
bool reads_within_regions(Pipeline& pipeline, const Stage& stage, const Region& region) {
    return std::ranges::all_of(accesses_in(pipeline, {stage.value}), [&](const Access& access) {
        const graph::Node& read = pipeline[access.read];
        const Region& held = pipeline.region(read.stage());
        Syms known = region.conditions;
        for (const graph::Range& range : access.ranges)
            known.push_back(pipeline.sym(range.end) - pipeline.sym(range.begin) - 1);
        Syms needed = held.conditions;
        index::Spans spans(pipeline.algebra, stage.variables, region.box);
        for (size_t axis = 0; axis < held.box.size(); ++axis) {
            const auto [low, high] = spans.over(read.operands[axis], access.ranges);
            if (!low || !high) return false;
            needed.insert(needed.end(), {*low - held.box[axis].low, held.box[axis].high - *high});
        }
        return std::ranges::all_of(needed, [&](Sym margin) { return implies(known, margin); });
    });
}

void mask_update(Pipeline& pipeline, StageId id) {
    constexpr double kLeastShare = 0.5;  // Of the stage's region, that the box around the iterations covers.
    const Dependences dependences(pipeline, id);
    const auto nest = dependences.are_known() ? part_loops(pipeline, id, pipeline.stage(id), 0) : std::nullopt;
    const Region region = pipeline.region(id);
    const bool needs_copy = reads_any(pipeline, {pipeline.stage(id).value}, old_version_of(pipeline, id));
    if (!nest || (nest->masks.empty() && !needs_copy) || !nest->site.empty() ||
        pipeline.estimate_points(nest->region.box) < kLeastShare * pipeline.estimate_points(region.box) ||
        dependences.judge({}) == Dependences::Verdict::Breaks)
        return;

    index::Algebra& algebra = pipeline.algebra;
    const Stage update = pipeline.stage(id);
    Stage pure{.variables = pipeline.variables_over(region.box, nest->variables)};
    index::Substitution placed;
    Syms margins = nest->region.conditions;
    std::erase_if(margins, [&](Sym margin) { return implies(region.conditions, margin); });
    for (size_t axis = 0; axis < update.rank; ++axis) {
        placed[nest->variables[axis]] = pure.variables[axis];
        const Sym place = pipeline.sym(pure.variables[axis]);
        const auto [whole, part] = std::pair(region.box[axis], nest->region.box[axis]);
        if (!proves_at_most(part.low, whole.low)) margins.push_back(place - part.low);
        if (!proves_at_most(whole.high, part.high)) margins.push_back(part.high - place);
    }
    for (const Sym mask : nest->masks) margins.push_back(algebra.substitute(mask, placed));

    index::Substitution moved = nest->moved;
    index::Substitution memo;
    pure.value =
        transform(pipeline, algebra.substitute(algebra.substitute(update.value, moved), placed), memo, [&](Expr expr) {
            const graph::Node& node = pipeline[expr];
            return node.op == Op::Read && node.stage() == id
                       ? pipeline.read(update.source, pipeline.syms(node.operands))
                       : expr;
        });
    // A product is found only where its reduction is not guarded.
    const Expr old = pipeline.read(update.source, pipeline.syms(pure.variables));
    const Expr value = reads_within_regions(pipeline, pure, region)
                           ? algebra.op(Op::Select, {all_hold(pipeline, margins), pure.value, old})
                           : only_where(pipeline, margins, pure.value, old);
    const StageId masked = pipeline.add_pure(id, kSuffix, region, pure.variables, value);
    const ExprList variables = pipeline.variables_over(region.box, pure.variables);
    make_pure(pipeline.stage(id), variables, pipeline.read(masked, pipeline.syms(variables)));
}

}  // namespace

void mask_updates(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& update = pipeline.stage(id);
        if (update.kind == StageKind::Update && !update.loops.empty() &&
            setting.permissions.may_replace(pipeline, id, kSuffix))
            mask_update(pipeline, id);
    }
}

}  // namespace weft::transforms
