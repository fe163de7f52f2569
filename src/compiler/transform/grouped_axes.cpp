// In a grouped convolution, `f / P` picks a group's inputs, so no operand is shared by all values of `f`. With
// `f = P * group + member`, each group is a product. So is each phase of a transposed convolution's output.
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
        if (node.type == Type::Index && (node.op == Op::Div || node.op == Op::Rem) &&
            pipeline.algebra.linear(node.operands[0]).factor_of(variable) == 1)
            divisor = pipeline.sym(node.operands[1]).number().value_or(divisor);
    });
    return divisor;
}

/// An axis of the new stage.
struct Part {
    Expr name = 0;  ///< A variable to name it after.
    Bounds bounds;
    size_t axis = 0;     ///< Of the old stage.
    int64_t factor = 1;  ///< By which it counts along that.
    Sym place;           ///< In the old stage's variables.
};

/// Returns the read that stands for `reduce`, if these axes make a large product of it.
std::optional<Expr> add_product(Pipeline& pipeline, StageId id, Expr reduce, const std::vector<Part>& parts) {
    const ExprList old = pipeline.stage(id).variables;
    Region region{.conditions = pipeline.region(id).conditions};
    ExprList names;
    Syms at;
    for (const Part& part : parts) {
        region.box.push_back(part.bounds);
        names.push_back(part.name);
        at.push_back(part.place);
    }
    const ExprList variables = pipeline.variables_over(region.box, names);
    index::Substitution renamed;
    for (const Expr variable : old) renamed[variable] = pipeline.number(0).expr;
    for (size_t i = 0; i < parts.size(); ++i) {
        Expr& sum = renamed[old[parts[i].axis]];
        sum = (pipeline.sym(sum) + pipeline.sym(variables[i]) * parts[i].factor).expr;
    }
    const Expr value = pipeline.algebra.substitute(reduce, renamed);
    const auto contraction =
        pipeline[value].op == Op::Reduce ? as_contraction(pipeline, value, variables) : std::nullopt;
    if (!contraction || !size_of(pipeline, id, *contraction, variables, region.box).is_large()) return std::nullopt;
    return pipeline.read(pipeline.add_pure(id, kSuffix, std::move(region), variables, value), at);
}

std::optional<Expr> split(Pipeline& pipeline, StageId id, Expr reduce) {
    const ExprList old = pipeline.stage(id).variables;
    const Box box = pipeline.region(id).box;
    std::vector<Part> in_place;
    std::vector<Part> phases_first;
    for (size_t axis = 0; axis < old.size(); ++axis) {
        const Sym own = pipeline.sym(old[axis]);
        const Sym zero = pipeline.number(0);
        const int64_t size = divisor_of(pipeline, reduce, old[axis]);
        if (size < 2 || box[axis].low != zero || box[axis].extent() % size != zero) {
            in_place.push_back({old[axis], box[axis], axis, 1, own});
            phases_first.push_back(in_place.back());
            continue;
        }
        const Part group = {old[axis], {zero, box[axis].extent() / size - 1}, axis, size, own / size};
        const Expr name = pipeline.algebra.variable(pipeline.entry.exprs.name_of(old[axis]) + "_in").expr;
        const Part member = {name, {zero, zero + (size - 1)}, axis, 1, own % size};
        in_place.insert(in_place.end(), {group, member});
        phases_first.push_back(group);
        phases_first.insert(phases_first.begin(), member);
    }
    if (in_place.size() == old.size() || in_place.size() > 8) return std::nullopt;
    const auto read = add_product(pipeline, id, reduce, in_place);
    return read ? read : add_product(pipeline, id, reduce, phases_first);
}

}  // namespace

void split_grouped_axes(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage stage = pipeline.stage(id);
        if (stage.kind != StageKind::Pure || !setting.permissions.may_add(pipeline, id, kSuffix)) continue;
        const ExprList reductions = outer_reductions(pipeline, {stage.value});
        if (reductions.size() != 1 || find_large_product(pipeline, id, stage)) continue;
        if (const auto read = split(pipeline, id, reductions[0]))
            pipeline.stage(id).value = replace_in(pipeline, stage.value, {{reductions[0], *read}});
    }
}

}  // namespace weft::transforms
