#include "compiler/lower/products/terms.h"

#include <algorithm>
#include <cmath>

#include "compiler/lower/blocks.h"

namespace weft::lower {
namespace {

Bounds bounds_of(Pipeline& pipeline, const graph::Range& range, const Place& batch) {
    const Sym begin = pipeline.sym(at(pipeline, range.begin, batch));
    return {begin, max(pipeline.sym(at(pipeline, range.end, batch)), begin) - 1};
}

ir::Value evaluate(KernelWriter& writer, Expr expr, std::unordered_map<Expr, ir::Value>& known) {
    if (const auto found = known.find(expr); found != known.end()) return found->second;
    if (writer.pipeline.algebra.variables_of(expr).empty()) return writer.value(expr);
    const auto value_of = [&](Expr operand) { return evaluate(writer, operand, known); };
    return known[expr] = writer.operation(writer.pipeline[expr], value_of);
}

}  // namespace

Expr at(Pipeline& pipeline, Expr expr, Place place) { return pipeline.algebra.substitute(expr, place); }

Place with(Place place, Expr variable, Sym value) {
    place[variable] = value.expr;
    return place;
}

Joined Joined::over(const Stage& stage, const ExprList& variables, const Box& box) {
    Joined joined{variables};
    for (const Expr variable : variables) {
        joined.firsts.push_back(box[axis_of(stage, variable)].low);
        joined.extents.push_back(box[axis_of(stage, variable)].extent());
    }
    return joined;
}

Joined Joined::outer_ranges(Pipeline& pipeline, const Contraction& contraction, const Place& batch) {
    Joined joined;
    for (size_t i = 0; i + 1 < contraction.ranges.size(); ++i) {
        const Bounds bounds = bounds_of(pipeline, contraction.ranges[i], batch);
        joined.variables.push_back(contraction.ranges[i].variable);
        joined.firsts.push_back(bounds.low);
        joined.extents.push_back(bounds.extent());
    }
    return joined;
}

Sym Joined::count(Pipeline& pipeline) const {
    Sym total = pipeline.number(1);
    for (const Sym extent : extents) total = total * max(extent, pipeline.number(0));
    return total;
}

Place Joined::place(Sym number, Place others) const {
    for (size_t i = variables.size(); i-- > 0;) {
        const Sym extent = max(extents[i], number.algebra->number(1));
        others[variables[i]] = (firsts[i] + (i == 0 ? number : number % extent)).expr;
        number = number / extent;
    }
    return others;
}

Bounds inner_range(Pipeline& pipeline, const Contraction& contraction, const Place& batch) {
    return bounds_of(pipeline, contraction.ranges.back(), batch);
}

Sym unmasked_end(Pipeline& pipeline, const RunningMaximum& running, const Bounds& range, const Place& last_row) {
    if (!running.mask_end) return range.high + 1;
    return max(min(pipeline.sym(at(pipeline, running.mask_end->expr, last_row)), range.high + 1), range.low);
}

ir::Value identity(KernelWriter& writer, const Contraction& contraction) {
    const graph::Node& reduce = writer.pipeline[contraction.reduce];
    return writer.builder.constant(graph::identity_of(reduce.reduction(), reduce.type));
}

bool is_float_sum(KernelWriter& writer, const Contraction& contraction) {
    const graph::Node& reduce = writer.pipeline[contraction.reduce];
    return is_float(reduce.type) && reduce.reduction() == graph::Reduction::Sum && !writer.pipeline.strict_float;
}

ir::Value add_term(KernelWriter& writer, const Contraction& contraction, ir::Value total, const ir::Values& left,
                   const ir::Values& right) {
    const graph::Node& reduce = writer.pipeline[contraction.reduce];
    if (contraction.left_bias)
        return writer.builder.emit({.op = Op::MixedDotProduct, .operands = {left[0], right[0], total}}, {Type::I32})[0];
    if (contraction.packed_terms > 1) {
        return writer.builder.emit({.op = Op::DotProduct,
                                    .immediate = static_cast<uint64_t>(contraction.packed_terms),
                                    .operands = {left[0], right[0], total}},
                                   {Type::I32})[0];
    }
    std::unordered_map<Expr, ir::Value> known;
    for (size_t i = 0; i < left.size(); ++i) known[contraction.left[i]] = left[i];
    for (size_t i = 0; i < right.size(); ++i) known[contraction.right[i]] = right[i];
    return writer.accumulate(graph::combiner_of(reduce.reduction(), reduce.type), total, contraction.term,
                             [&](Expr part) { return evaluate(writer, part, known); });
}

void store_result(KernelWriter& writer, StageId id, const Point& point, Expr result, bool may_start_row) {
    const bool has_riders = writer.pipeline[result].op == Op::Tuple;
    const ExprList parts = has_riders ? writer.pipeline[result].operands : ExprList{result};
    writer.store(id, point, writer.value(parts[0]));
    if (!has_riders || !may_start_row) return;
    at_row_start(writer, id, point, [&](const Point& row) {
        for (size_t i = 1; i < parts.size(); ++i) writer.store(writer.siblings[i - 1], row, writer.value(parts[i]));
    });
}

Rescaling::Rescaling(ir::Builder& builder, ir::Value old_peak, ir::Value new_peak) {
    // While every exponent so far is -inf, their differences from the peak would be NaN.
    const ir::Value is_masked = builder.op(Op::Eq, {new_peak, builder.real(Type::F32, -INFINITY)});
    shift = builder.select(is_masked, builder.real(Type::F32, 0), new_peak);
    factor = builder.op(Op::Exp, {builder.op(Op::Sub, {old_peak, shift})});
}

}  // namespace weft::lower
