// The kernels that move elements, and those that resize images. PyTorch's images are [N, C, H, W].
#include <fmt/core.h>

#include <algorithm>

#include "nn/executorch/node.h"

namespace weft::nn::executorch {
namespace {

Values permuted(const Node& node) {
    std::vector<int64_t> axes = node.integers(1);
    for (int64_t& axis : axes) axis = static_cast<int64_t>(axis_among(axis, node[0].rank()));
    return {transpose(node.network, node[0], axes)};
}

Values concatenated(const Node& node) {
    Values parts;
    for (const Value& part : node.tensors(0)) {
        if (product_of(part.shape) != 0) parts.push_back(cast(node.network, part, node.result().type));
    }
    return {concatenate(node.network, parts, node.axis(1, parts.at(0)))};
}

Value slice_along(const Node& node, size_t axis, const Run& run) {
    Dims first(node[0].rank(), 0);
    Dims steps(node[0].rank(), 1);
    Dims shape = node[0].shape;
    first[axis] = run.first;
    steps[axis] = run.step;
    shape[axis] = run.count;
    return slice(node.network, node[0], first, steps, shape);
}

Values sliced(const Node& node) {
    const size_t axis = node.axis(1, node[0]);
    const auto end_at = [&](size_t place, int64_t otherwise) {
        return std::clamp<int64_t>(node.has(place) ? node.integer(place) : otherwise, -INT32_MAX, INT32_MAX);
    };
    return {
        slice_along(node, axis, run_between(end_at(2, 0), end_at(3, INT32_MAX), node.integer(4), node[0].shape[axis]))};
}

Values selected(const Node& node) {
    const size_t axis = node.axis(1, node[0]);
    return {
        slice_along(node, axis, {node.integer(2) < 0 ? node[0].shape[axis] + node.integer(2) : node.integer(2), 1, 1})};
}

Values split_by_lengths(const Node& node) {
    const std::vector<int64_t> lengths = node.integers(1);
    return split(node.network, node[0], node.axis(2, node[0]), {lengths.begin(), lengths.end()});
}

/// The amounts come in pairs, from the last axis back.
Values padded(const Node& node) {
    const std::vector<int64_t> amounts = node.integers(1);
    Dims before(node[0].rank(), 0);
    Dims after = before;
    for (size_t i = 0; i < amounts.size(); ++i)
        (i % 2 == 0 ? before : after).at(before.size() - 1 - i / 2) = amounts[i];
    return {pad(node.network, node[0], before, after, "with", node.as(2, node[0].type))};
}

Values filled(const Node& node, size_t place) {
    return {expand(node.network, node.as(place, node.result().type), node.result().shape)};
}

/// The step through the input for each of the result's. `factors` is the place of any that were asked for.
std::string step_of(const Node& node, size_t axis, size_t factors, bool aligns_corners) {
    const auto less = static_cast<int>(aligns_corners);
    const auto from = static_cast<float>(node[0].shape.at(axis).number().value_or(0) - less);
    const auto to = static_cast<float>(node.result().shape.at(axis).number().value_or(0) - less);
    if (aligns_corners || !node.has(factors)) return literal(Type::F32, to > 0 ? from / to : 0);
    return literal(Type::F32, 1 / node.arguments[factors].reals.at(axis - 2));
}

Values resized_to_nearest(const Node& node) {
    demand(node[0].rank() == 4 && node.result().rank() == 4, "it needs an image");
    return {remap(node.network, node[0], node.result().shape, [&](Dims index) {
        for (const size_t axis : {2, 3}) {
            index[axis] = Dim::symbol(fmt::format("clamp(i32(f32({}) * {}), 0, {})", index[axis].text(),
                                                  step_of(node, axis, 2, false), (node[0].shape[axis] - 1).text()));
        }
        return index;
    })};
}

Values resized_linearly(const Node& node) {
    demand(node[0].rank() == 4 && is_float(node[0].type), "it needs an image of floats");
    const bool aligns = node.integer(2) != 0;
    Value value = widened(node.network, node[0]);
    for (const size_t axis : {3, 2}) {
        Dims shape = value.shape;
        shape[axis] = node.result().shape.at(axis);
        value = node.network.stage(value.type, shape, [&](const Dims& index) {
            return fmt::format("linear_sample({0}, (f32({1}) + {2}) * {3} - {2})",
                               node.network.line(value, index, axis), index[axis].text(), aligns ? "0.0" : "0.5",
                               step_of(node, axis, 3, aligns));
        });
    }
    return {value};
}

}  // namespace

void add_movement(Operators& operators) {
    for (const char* name : {"aten::_to_copy", "aten::alias_copy", "aten::clone", "aten::squeeze_copy",
                             "aten::unsqueeze_copy", "aten::view_copy", "dim_order_ops::_clone_dim_order",
                             "dim_order_ops::_to_dim_order_copy", "executorch_prim::et_view"}) {
        operators[name] = [](const Node& node) { return Values{node[0]}; };
    }
    operators["aten::cat"] = concatenated;
    operators["aten::constant_pad_nd"] = padded;
    operators["aten::embedding"] = [](const Node& node) { return Values{gather(node.network, node[0], node[1], 0)}; };
    operators["aten::expand_copy"] =
        operators["aten::scalar_tensor"] = [](const Node& node) { return filled(node, 0); };
    operators["aten::full"] = operators["aten::full_like"] = [](const Node& node) { return filled(node, 1); };
    operators["aten::index_select"] = [](const Node& node) {
        return Values{gather(node.network, node[0], node[2], node.axis(1, node[0]))};
    };
    operators["aten::permute_copy"] = permuted;
    operators["aten::select_copy"] = selected;
    operators["aten::slice_copy"] = sliced;
    operators["aten::split_with_sizes_copy"] = split_by_lengths;
    operators["aten::upsample_bilinear2d"] = resized_linearly;
    operators["aten::upsample_nearest2d"] = resized_to_nearest;
}

}  // namespace weft::nn::executorch
