#include "tosa/space.h"

#include <algorithm>
#include <numeric>

namespace weft::tosa {
namespace {

constexpr std::string_view kScattered = "it reads places that are not a few runs of neighbours";

void add_conjuncts(const Pipeline& pipeline, Expr condition, ExprList& conjuncts) {
    if (pipeline[condition].op != Op::And) return conjuncts.push_back(condition);
    for (const Expr operand : pipeline[condition].operands) add_conjuncts(pipeline, operand, conjuncts);
}

/// Joins slices along one axis. `places` count from the tensor's start.
TensorId join_runs(Graph& graph, TensorId id, size_t axis, const Numbers& places) {
    constexpr size_t kMostRuns = 17;
    // Vela cannot join what it has reversed, so a mirrored border is copied a line at a time.
    const auto is_no_step_back = [](int64_t before, int64_t after) { return after != before - 1; };
    if (places.size() > 1 && std::ranges::adjacent_find(places, is_no_step_back) == places.end()) {
        const TensorId run =
            graph.slice(id, axis, static_cast<int32_t>(places.back()), static_cast<int32_t>(places.size()));
        return graph.elementwise(Opcode::Reverse, {run}, {static_cast<uint32_t>(axis)});
    }
    std::vector<TensorId> runs;
    for (size_t first = 0, end = 0; first < places.size(); first = end) {
        for (end = first + 1; end < places.size() && places[end] == places[end - 1] + 1;) ++end;
        const auto count = static_cast<int32_t>(end - first);
        runs.push_back(graph.slice(id, axis, static_cast<int32_t>(places[first]), count));
        require(runs.size() <= kMostRuns, kScattered);
    }
    return graph.concatenate(runs, axis);
}

}  // namespace

std::vector<size_t> Space::axes_of(Expr expr) const {
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < variables.size(); ++axis) {
        if (pipeline.algebra.depends_on(expr, variables[axis])) axes.push_back(axis);
    }
    return axes;
}

std::optional<size_t> Space::axis_of(Expr expr) const {
    const std::vector<size_t> axes = axes_of(expr);
    require(axes.size() <= 1, "a subscript or a weight in it depends on several axes");
    return axes.empty() ? std::nullopt : std::optional(axes[0]);
}

std::optional<Access> Space::as_access(Expr expr) const {
    const graph::Node& node = pipeline[expr];
    const auto is_data = [&](Expr operand) { return constants.depends_on_data(operand); };
    if (node.op == Op::Read)
        return constants.is_data(node.stage()) && std::ranges::none_of(node.operands, is_data)
                   ? std::optional(Access{expr})
                   : std::nullopt;
    if (node.op != Op::Select || is_data(node.operands[0]) || is_float(node.type)) return std::nullopt;
    std::optional<Access> access = as_access(node.operands[1]);
    const std::optional<Scalar> outside = pipeline.entry.exprs.constant_of(node.operands[2]);
    if (!access || access->outside || !outside) return std::nullopt;
    add_conjuncts(pipeline, node.operands[0], access->guard);
    access->outside = outside->as_int();
    // Each condition must belong to one subscript's axis, or to none of the stage's.
    for (const Expr condition : access->guard) {
        const std::vector<size_t> axes = axes_of(condition);
        const auto has_same_axis = [&](Expr subscript) { return axes_of(subscript) == axes; };
        if (axes.size() > 1 || (!axes.empty() && std::ranges::none_of(pipeline[access->read].operands, has_same_axis)))
            return std::nullopt;
    }
    return access;
}

Axes Space::axes_of(const Access& access) const {
    Axes axes;
    for (const Expr subscript : pipeline[access.read].operands) {
        const std::optional<size_t> axis = axis_of(subscript);
        require(!axis || std::ranges::count(axes, axis) == 0, "two subscripts of a read follow one axis");
        axes.push_back(axis);
    }
    return axes;
}

Line Space::line_of(const Access& access, size_t place, Bindings bindings, bool is_guarded) const {
    const Expr subscript = pipeline[access.read].operands[place];
    const std::optional<size_t> axis = axis_of(subscript);
    if (!axis) return {constants.number(subscript, bindings)};
    Line line;
    for (int32_t i = 0; i < area.shape[*axis]; ++i) {
        bindings[variables[*axis]] = index_of(area.first[*axis] + i);
        const auto fails = [&](Expr condition) {
            return axis_of(condition) == axis && constants.number(condition, bindings) == 0;
        };
        const bool is_outside = is_guarded && std::ranges::any_of(access.guard, fails);
        line.push_back(is_outside ? std::nullopt : std::optional(constants.number(subscript, bindings)));
    }
    return line;
}

Value Space::gather(const Access& access, const std::vector<Line>& lines) const {
    const Array& source = array_of(pipeline[access.read].stage());
    Graph& graph = arithmetic.graph;
    Value value = arithmetic.narrowed(source.value, access.outside);
    TensorId id = graph.broadcast(value.tensor.value(), source.area.shape.empty() ? Shape{1} : source.area.shape);
    for (size_t axis = 0; axis < lines.size(); ++axis) {
        const Line& line = lines[axis];
        const auto is_inside = [](const std::optional<int64_t>& place) { return place.has_value(); };
        const auto before = static_cast<int32_t>(std::ranges::find_if(line, is_inside) - line.begin());
        Numbers places;
        for (auto place = line.begin() + before; place != line.end() && *place; ++place) {
            places.push_back(place->value() - source.area.first[axis]);
            require(places.back() >= 0 && places.back() < source.area.shape[axis], "it may read outside an array");
        }
        require(!places.empty() && std::ssize(places) == std::ranges::count_if(line, is_inside), kScattered);
        const auto after = static_cast<int32_t>(std::ssize(line) - before - std::ssize(places));
        id = graph.pad(join_runs(graph, id, axis, places), axis, before, after,
                       access.outside.value_or(0) - value.offset);
    }
    const int64_t outside = access.outside.value_or(value.range.low);
    value.range = {std::min(value.range.low, outside), std::max(value.range.high, outside)};
    value.stored = {value.range.low - value.offset, value.range.high - value.offset};
    value.tensor = id;
    return value;
}

TensorId Space::align(TensorId id, const Axes& axes) const {
    Graph& graph = arithmetic.graph;
    std::vector<int32_t> order(axes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int32_t place) { return axes[place]; });
    Shape shape(std::max<size_t>(variables.size(), 1), 1);
    for (const std::optional<size_t>& axis : axes) {
        if (axis) shape[*axis] = area.shape[*axis];
    }
    return graph.reshape(axes.empty() ? id : graph.transpose(id, order), shape);
}

}  // namespace weft::tosa
