// Products, convolutions, pools and reductions. TensorFlow Lite's images are [N, H, W, C].
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "nn/tflite/node.h"

namespace weft::nn::tflite {
namespace {

Value channels_first(Network& network, const Value& value) { return transpose(network, value, {0, 3, 1, 2}); }
Value channels_last(Network& network, const Value& value) { return transpose(network, value, {0, 2, 3, 1}); }

/// Products of 16-bit values are added in 64 bits, unless their bias has 32.
bool has_wide_totals(const Node& node, size_t bias) {
    return node.is_quantised() && node.output().type == Type::I16 && !(node.has(bias) && node[bias].type == Type::I32);
}

Value term(const Node& node, size_t input, size_t bias = 2) {
    return has_wide_totals(node, bias) ? cast(node.network, factor(node, input), Type::I64) : factor(node, input);
}

struct Layer {
    size_t input = 0;
    size_t bias = 2;
    uint8_t activation = 0;
    bool has_channel_scales = false;  ///< Its kernel works each multiplier out in `f64`, even if they are all alike.
};

/// Takes the totals of a product with the second input to the node's output.
Values finish_layer(const Node& node, const Value& totals, const Layer& layer) {
    Values operands = {totals, node.has(layer.bias) ? Value(node[layer.bias]) : Value::of_number(0, totals.type)};
    if (!node.is_quantised()) return {finished(node, layer.activation, "{0} + {1}", operands)};
    const float in = node[layer.input].scale();
    std::vector<Multiplier> factors;
    for (const float scale : node[1].scales) {
        const bool is_wide = node[1].scales.size() > 1 || (layer.has_channel_scales && node[1].type == Type::I8);
        factors.emplace_back((is_wide ? static_cast<double>(in) * scale : in * scale) / node.output().scale());
    }
    demand(!factors.empty(), "its weights are not quantised");
    for (const Value& table : tables_of(factors)) operands.push_back(table);
    const std::string function = totals.type == Type::I64 ? "wide_rescaled" : "rescaled";
    return {finished(node, layer.activation, function + "({0} + {1}, {2}, {3})", operands)};
}

/// The options begin with the padding and the strides. The dilations are at `dilations`, if there are any.
Windows windows_of(const Node& node, const Dims& image, const Dims& sizes, std::optional<int> dilations) {
    demand(image.size() == 4, "its input is not an image");
    Windows windows;
    for (const int axis : {0, 1}) {
        demand(node.integer(2 - axis) > 0 && sizes.at(axis).number() > 0, "a stride or a size is not positive");
        Window window{sizes[axis], node.integer(2 - axis),
                      dilations ? std::max(node.integer(*dilations + 1 - axis), 1) : 1};
        node.byte(0) == 0 ? window.pad_evenly(image[axis + 1]) : window.count_positions(image[axis + 1]);
        windows.push_back(window);
    }
    return windows;
}

Dims filter_sizes(const Node& node) { return {node[1].shape.at(1), node[1].shape.at(2)}; }

Values convolution(const Node& node, bool is_depthwise) {
    Network& network = node.network;
    const Windows windows = windows_of(node, node[0].shape, filter_sizes(node), is_depthwise ? 5 : 4);
    const Value image = channels_first(network, term(node, 0));
    const Value filters = transpose(network, term(node, 1),
                                    is_depthwise ? std::vector<int64_t>{3, 0, 1, 2} : std::vector<int64_t>{0, 3, 1, 2});
    const Value totals =
        convolve(network, image, filters, windows, (image.shape[1] / filters.shape[1]).number().value_or(0));
    return finish_layer(node, channels_last(network, totals),
                        {.activation = node.byte(is_depthwise ? 4 : 3), .has_channel_scales = true});
}

Values transposed_convolution(const Node& node) {
    Network& network = node.network;
    const Dims shape = node.shape_in(0);
    Windows windows = windows_of(node, shape, filter_sizes(node), {});
    for (const size_t axis : {0, 1}) windows[axis].count = shape[axis + 1];
    const Value image = channels_first(network, term(node, 2, 3));
    const Value totals =
        convolve_transposed(network, image, transpose(network, term(node, 1, 3), {3, 0, 1, 2}), windows, 1);
    return finish_layer(node, channels_last(network, totals),
                        {.input = 2, .bias = 3, .activation = node.byte(3), .has_channel_scales = true});
}

Values dense(const Node& node) {
    Network& network = node.network;
    demand(node.byte(1) == 0, "its weights are shuffled");
    const Value input = term(node, 0);
    const Value rows =
        node.byte(2) != 0 ? input : reshape(network, input, with_inferred_extent(input, {-1, node[1].shape.at(1)}));
    return finish_layer(node, multiply_matrices(network, rows, transpose(network, term(node, 1), {1, 0})),
                        {.activation = node.byte(0)});
}

Values batched_product(const Node& node) {
    const auto operand = [&](int input) {
        const Value value = term(node, input);
        return node.byte(input) == 0
                   ? value
                   : move_axis(node.network, value, axis_among(-1, value.rank()), axis_among(-2, value.rank()));
    };
    const Value left = operand(0);
    return finish_layer(node, multiply_matrices(node.network, left, operand(1)), {});
}

Values pooled(const Node& node, Pooling pooling) {
    Network& network = node.network;
    const Windows windows = windows_of(node, node[0].shape, {node.integer(4), node.integer(3)}, {});
    const auto over_windows = [&](const Value& value, Pooling kind) {
        return channels_last(network, pool(network, channels_first(network, value), windows, kind));
    };
    if (!node.is_quantised()) return {finished(node, node.byte(5), "{0}", {over_windows(node[0], pooling)})};
    const std::string less_zero = fmt::format(" - {}", node.output().zero_point);
    if (pooling == Pooling::Max)
        return {finished(node, node.byte(5), "i32({0})" + less_zero, {over_windows(node[0], pooling)})};
    const Value sums = over_windows(cast(network, node[0], Type::I32), Pooling::Sum);
    const Value counts = network.stage(Type::I32, {windows[0].count, windows[1].count, 1}, [&](const Dims& index) {
        const auto taps = [&](size_t axis) {
            const Window& window = windows[axis];
            return fmt::format("taps_inside({}, {}, 1, {})", (index[axis] * window.stride - window.before).text(),
                               window.size.text(), node[0].shape[axis + 1].text());
        };
        return taps(0) + " * " + taps(1);
    });
    return {finished(node, node.byte(5), "rounded_mean({0}, {1})" + less_zero, {sums, counts})};
}

std::vector<size_t> reduced_axes(const Node& node) {
    std::set<size_t> axes;
    for (const int64_t axis : node[1].integers("its axes")) axes.insert(axis_among(axis, node[0].rank()));
    return {axes.begin(), axes.end()};
}

Values total(const Node& node, bool is_mean) {
    const std::vector<size_t> axes = reduced_axes(node);
    Dim terms = 1;
    for (const size_t axis : axes) terms = terms * (is_mean ? node[0].shape[axis] : 1);
    const int64_t count = std::max<int64_t>(terms.number().value_or(1), 1);
    const Value value = node.is_quantised() ? centred(node.network, node[0]) : Value(node[0]);
    demand(node.is_quantised() || is_float(value.type) || !is_mean, "Weft has it for floats and quantised values");
    const Value sums = reduce(node.network, value, axes, node.byte(0) != 0, value.type, "sum");
    if (!node.is_quantised()) return {finished(node, 0, fmt::format("{{0}} / {}", count), {sums})};
    Multiplier scale(static_cast<double>(node[0].scale()) / node.output().scale());
    const int shift =
        std::min({static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) - 1, 32, 31 + scale.exponent});
    scale.fraction = static_cast<int32_t>((int64_t{scale.fraction} << shift) / count);
    scale.exponent -= shift;
    return {finished(node, 0, scale.times("{0}"), {sums})};
}

Values extreme(const Node& node, std::string_view reduction) {
    return {reduce(node.network, node[0], reduced_axes(node), node.byte(0) != 0, node[0].type, reduction)};
}

Values normalised(const Node& node) {
    Network& network = node.network;
    const Value values = factor(node, 0);
    const Value squares =
        reduce(network, values, {axis_among(-1, values.rank())}, true, values.type, "sum", "{0} * {0}");
    if (!node.is_quantised()) return {finished(node, 0, "{0} / max(sqrt({1}), 1e-6)", {values, squares})};
    demand(bytes_of(node[0].type) == 1, "Weft has it for floats and quantised bytes");
    return {finished(node, 0, node[0].type == Type::U8 ? "over_root({0} << 7, {1}, 0)" : "over_root({0}, {1}, 7)",
                     {values, squares})};
}

Values place_of(const Node& node, std::string_view reduction) {
    const std::vector<size_t> axes = reduced_axes(node);
    demand(axes.size() == 1 && is_integer(node.output().type), "it takes one axis, and gives integers");
    return {reduce(node.network, node[0], axes, false, node.output().type, reduction)};
}

}  // namespace

void add_layers(Operators& operators) {
    operators["ARG_MAX"] = [](const Node& node) { return place_of(node, "argmax"); };
    operators["ARG_MIN"] = [](const Node& node) { return place_of(node, "argmin"); };
    operators["AVERAGE_POOL_2D"] = [](const Node& node) { return pooled(node, Pooling::Mean); };
    operators["BATCH_MATMUL"] = batched_product;
    operators["CONV_2D"] = [](const Node& node) { return convolution(node, false); };
    operators["DEPTHWISE_CONV_2D"] = [](const Node& node) { return convolution(node, true); };
    operators["FULLY_CONNECTED"] = dense;
    operators["L2_NORMALIZATION"] = normalised;
    operators["LOG_SOFTMAX"] = [](const Node& node) {
        demand(is_float(node[0].type), "Weft has it for floats alone");
        return Values{along_last_axis(node.network, "log_softmax", node[0], axis_among(-1, node[0].rank()))};
    };
    operators["MAX_POOL_2D"] = [](const Node& node) { return pooled(node, Pooling::Max); };
    operators["MEAN"] = [](const Node& node) { return total(node, true); };
    operators["REDUCE_ALL"] = [](const Node& node) { return extreme(node, "all"); };
    operators["REDUCE_ANY"] = [](const Node& node) { return extreme(node, "any"); };
    operators["REDUCE_MAX"] = [](const Node& node) { return extreme(node, "max"); };
    operators["REDUCE_MIN"] = [](const Node& node) { return extreme(node, "min"); };
    operators["SUM"] = [](const Node& node) { return total(node, false); };
    operators["TRANSPOSE_CONV"] = transposed_convolution;
}

}  // namespace weft::nn::tflite
