// In a grouped convolution, `f / P` picks a group's inputs, so no operand is shared by all values of `f`. With
// `f = P * group + member`, each group is a product.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".groups";

/// Returns a constant by which `reduce` divides the variable; or 0.
int64_t divisor_of(Pipeline& pipeline, Expr reduce, Expr variable) {
    int64_t divisor = 0;
    for_each_node(pipeline, {reduce}, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        if (node.type == Type::Index && (node.op == Op::Div || node.op == Op::Rem) && node.operands[0] == variable)
            divisor = pipeline.sym(node.operands[1]).number().value_or(divisor);
    });
    return divisor;
}

/// Returns the read that stands for `reduce`, if splitting this axis has given it a stage.
std::optional<Expr> split(Pipeline& pipeline, StageId id, Expr reduce, size_t axis) {
    const ExprList old = pipeline.stage(id).variables;
    Region region = pipeline.region(id);
    const int64_t size = divisor_of(pipeline, reduce, old[axis]);
    const Sym extent = region.box[axis].extent();
    if (size < 2 || region.box[axis].low.number() != 0 || (extent % size).number() != 0) return std::nullopt;
    const auto place = static_cast<std::ptrdiff_t>(axis);
    region.box[axis].high = pipeline.number(size - 1);
    region.box.insert(region.box.begin() + place, {pipeline.number(0), extent / size - 1});
    ExprList names = old;
    names.insert(names.begin() + place, pipeline.algebra.variable("group").expr);
    const ExprList variables = pipeline.variables_over(region.box, names);

    index::Substitution renamed;
    for (size_t i = 0; i < old.size(); ++i) renamed[old[i]] = variables[i < axis ? i : i + 1];
    renamed[old[axis]] = (pipeline.sym(variables[axis]) * size + pipeline.sym(variables[axis + 1])).expr;
    const Expr value = pipeline.algebra.substitute(reduce, renamed);
    const auto contraction =
        pipeline[value].op == Op::Reduce ? as_contraction(pipeline, value, variables) : std::nullopt;
    if (!contraction || !size_of(pipeline, id, *contraction, variables, region.box).is_large()) return std::nullopt;

    Syms at = pipeline.syms(old);
    at.insert(at.begin() + place, at[axis] / size);
    at[axis + 1] = at[axis + 1] % size;
    return pipeline.read(pipeline.add_pure(id, kSuffix, std::move(region), variables, value), at);
}

}  // namespace

void split_grouped_axes(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage stage = pipeline.stage(id);
        if (stage.kind != StageKind::Pure || stage.rank >= 8 || !setting.permissions.may_add(pipeline, id, kSuffix))
            continue;
        const ExprList reductions = outer_reductions(pipeline, {stage.value});
        if (reductions.size() != 1 || find_large_product(pipeline, id, stage)) continue;
        for (size_t axis = 0; axis < stage.rank; ++axis) {
            const auto read = split(pipeline, id, reductions[0], axis);
            if (!read) continue;
            pipeline.stage(id).value = replace_in(pipeline, stage.value, {{reductions[0], *read}});
            break;
        }
    }
}

}  // namespace weft::transforms
