#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

/// Spells out the element-wise stages of three axes or more that a reduction reads, in which its two sides may meet.
Expr with_terms_open(Pipeline& pipeline, Expr reduce, int depth = 3) {
    index::Substitution memo;
    return transform(pipeline, reduce, memo, [&](Expr expr) -> Expr {
        const graph::Node& node = pipeline[expr];
        if (node.op != Op::Read || depth == 0) return expr;
        const Stage& stage = pipeline.stage(node.stage());
        if (stage.kind != StageKind::Pure || stage.rank < 3 || !outer_reductions(pipeline, {stage.value}).empty() ||
            accesses_in(pipeline, {stage.value}).size() > 3)
            return expr;
        return with_terms_open(pipeline, at_point(pipeline, stage, stage.value, pipeline.syms(node.operands)),
                               depth - 1);
    });
}

/// Keeps them spelt out only if that shows the stage to be a product.
void open_if_product(Pipeline& pipeline, StageId id) {
    Stage opened = pipeline.stage(id);
    index::Substitution reductions;
    for (const Expr reduce : outer_reductions(pipeline, {opened.value}))
        reductions[reduce] = with_terms_open(pipeline, reduce);
    opened.value = replace_in(pipeline, opened.value, reductions);
    if (find_large_product(pipeline, id, opened)) pipeline.stage(id).value = opened.value;
}

/// Makes a stage of `reduce`, which stands in the stage `id` and inside `around`, if that stage is a large product.
/// Returns the read that stands for it.
std::optional<Expr> lift(Pipeline& pipeline, StageId id, Expr reduce, const std::vector<graph::Range>& around) {
    const Stage original = pipeline.stage(id);
    ExprList old_variables = original.variables;
    Region region = pipeline.region(id);
    for (const graph::Range& range : around) {
        if (!is_fixed(pipeline, range)) return std::nullopt;
        // The reader's last axis stays last, so that its vectors read neighbours.
        const int from_end = original.rank > 0 ? 1 : 0;
        old_variables.insert(old_variables.end() - from_end, range.variable);
        const Bounds bounds = {pipeline.sym(range.begin), pipeline.sym(range.end) - 1};
        region.box.insert(region.box.end() - from_end, bounds);
        region.conditions.push_back(bounds.extent() - 1);
    }
    if (old_variables.size() > 8) return std::nullopt;
    if (!as_contraction(pipeline, reduce, old_variables)) reduce = with_terms_open(pipeline, reduce);
    const auto contraction = as_contraction(pipeline, reduce, old_variables);
    if (!contraction || !size_of(pipeline, id, *contraction, old_variables, region.box).is_large()) return std::nullopt;

    Stage terms{.name = original.name + ".terms",
                .type = pipeline[reduce].type,
                .rank = static_cast<uint32_t>(old_variables.size()),
                .location = original.location,
                .variables = pipeline.variables_over(region.box, old_variables)};
    index::Substitution renamed;
    for (size_t axis = 0; axis < terms.rank; ++axis) renamed[old_variables[axis]] = terms.variables[axis];
    terms.value = pipeline.algebra.substitute(reduce, renamed);
    return pipeline.read(pipeline.add(std::move(terms), std::move(region), id), pipeline.syms(old_variables));
}

}  // namespace

void lift_contractions(Pipeline& pipeline) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind != StageKind::Pure) continue;
        if (!find_product(pipeline, pipeline.stage(id))) open_if_product(pipeline, id);
        const auto own = find_large_product(pipeline, id, pipeline.stage(id));
        if (own && own->running) continue;
        index::Substitution lifted;
        for (const Expr reduce : outer_reductions(pipeline, {pipeline.stage(id).value})) {
            const bool is_second = own && reduce != own->contraction.reduce;
            if (const auto read = is_second ? lift(pipeline, id, reduce, {}) : std::nullopt) {
                lifted[reduce] = *read;
                continue;
            }
            const graph::Node node = pipeline[reduce];
            index::Substitution inside;
            for (const Expr inner : outer_reductions(pipeline, {node.operands[0]})) {
                if (const auto read = lift(pipeline, id, inner, node.ranges())) inside[inner] = *read;
            }
            if (!inside.empty()) lifted[reduce] = replace_in(pipeline, reduce, inside);
        }
        if (!lifted.empty()) pipeline.stage(id).value = replace_in(pipeline, pipeline.stage(id).value, lifted);
    }
}

}  // namespace weft::transforms
