#include "tosa/constants.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "tosa/arithmetic.h"

namespace weft::tosa {

bool Constants::is_data(StageId id) {
    const Stage& stage = pipeline_.stage(id);
    return stage.kind != StageKind::Table && (stage.kind != StageKind::Pure || depends_on_data(stage.value));
}

bool Constants::depends_on_data(Expr expr) {
    if (const auto found = on_data_.find(expr); found != on_data_.end()) return found->second;
    const graph::Node& node = pipeline_[expr];
    return on_data_[expr] = (node.op == Op::Read && is_data(node.stage())) ||
                            std::ranges::any_of(node.operands, [&](Expr operand) { return depends_on_data(operand); });
}

Scalar Constants::evaluate(Expr expr, const Bindings& bindings) {
    Bindings known = bindings;
    return compute(expr, known);
}

void Constants::for_each_point(std::span<const graph::Range> ranges, Bindings bindings,
                               FunctionRef<void(const Bindings&)> visit) {
    if (ranges.empty()) return visit(bindings);
    const int64_t end = number(ranges[0].end, bindings);
    for (int64_t i = number(ranges[0].begin, bindings); i < end; ++i) {
        bindings[ranges[0].variable] = Scalar::of_int(pipeline_[ranges[0].variable].type, i);
        for_each_point(ranges.subspan(1), bindings, visit);
    }
}

Scalar Constants::compute(Expr expr, Bindings& known) {
    constexpr int64_t kMostSteps = 50'000'000;
    require(++steps_ < kMostSteps, "its constants take too long to work out");
    if (const auto found = known.find(expr); found != known.end()) return found->second;
    const graph::Node& node = pipeline_[expr];
    switch (node.op) {
        case Op::Const: return {node.type, node.immediate};
        case Op::Read: return known[expr] = read(node, known);
        case Op::Reduce: return known[expr] = reduce(node, known);
        case Op::If:
        case Op::Select: return compute(node.operands[compute(node.operands[0], known).bits != 0 ? 1 : 2], known);
        case Op::Parameter:
            throw Refusal{fmt::format("it depends on '{}', which no --shape fixes",
                                      pipeline_.entry.parameters[node.immediate].name)};
        case Op::Call: throw Refusal{"it calls a fn that loops"};
        default: break;
    }
    require(is_scalar(node.op), "a range, a subscript or a weight in it varies along too many axes");
    std::vector<Scalar> operands;
    for (const Expr operand : node.operands) operands.push_back(compute(operand, known));
    return known[expr] = weft::evaluate(node.op, node.type, operands);
}

Scalar Constants::read(const graph::Node& node, Bindings& known) {
    const Stage& stage = pipeline_.stage(node.stage());
    require(!is_data(node.stage()), "a range, a subscript or a weight in it depends on data");
    Bindings place;
    int64_t element = 0;
    for (size_t axis = 0; axis < node.operands.size(); ++axis) {
        const int64_t subscript = compute(node.operands[axis], known).as_int();
        if (stage.kind == StageKind::Pure) {
            place[stage.variables[axis]] = index_of(subscript);
            continue;
        }
        const int64_t extent = number(stage.shape.value()[axis], {});
        require(subscript >= 0 && subscript < extent, "it may read outside a table");
        element = element * extent + subscript;
    }
    if (stage.kind == StageKind::Pure) return compute(stage.value, place);
    if (!stage.stored) return {stage.type, stage.data[element]};
    if (!weights_.contains(node.stage())) weights_[node.stage()] = find_weights_(stage);
    uint64_t bits = 0;
    std::memcpy(&bits, &weights_[node.stage()].bytes.data[element * bytes_of(stage.type)], bytes_of(stage.type));
    return Scalar::of_bits(stage.type, bits);
}

Scalar Constants::reduce(const graph::Node& node, const Bindings& known) {
    require(!is_float(node.type) && node.reduction() < graph::Reduction::ArgMin,
            "it has a search, or a reduction of floats");
    // What was computed from an outer use of its variables does not hold inside.
    Bindings outside = known;
    const std::vector<graph::Range> ranges = node.ranges();
    std::erase_if(outside, [&](const auto& item) {
        return std::ranges::any_of(ranges, [&](const graph::Range& range) {
            return pipeline_.algebra.depends_on(item.first, range.variable);
        });
    });
    Scalar total = graph::identity_of(node.reduction(), node.type);
    for_each_point(ranges, outside, [&](const Bindings& point) {
        const Scalar operands[] = {total, evaluate(node.operands[0], point)};
        total = weft::evaluate(graph::combiner_of(node.reduction(), node.type), node.type, operands);
    });
    return total;
}

}  // namespace weft::tosa
