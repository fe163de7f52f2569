// Products, convolutions, pools and norms.
#include <fmt/core.h>

#include <algorithm>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

/// Runs a layer on inputs of their computing type, and rounds its first result once.
auto in_computing_type(Results (*layer)(const Node&)) {
    return [layer](const Node& given) {
        Node node = given;
        for (std::optional<Value>& input : node.inputs) {
            if (input) input = widened(node.network, *input);
        }
        Results results = layer(node);
        results[0] = cast(node.network, results[0], given[0].type);
        return results;
    };
}

Dims spatial_extents(const Value& value) {
    demand(value.rank() > 2, "an operand has no spatial axes");
    return {value.shape.begin() + 2, value.shape.end()};
}

/// With explicit padding, and no count yet.
Windows windows_of(const Node& node, const Dims& sizes) {
    const size_t count = sizes.size();
    const auto strides = node.integers("strides", std::vector<int64_t>(count, 1));
    const auto dilations = node.integers("dilations", std::vector<int64_t>(count, 1));
    const auto pads = node.integers("pads", std::vector<int64_t>(2 * count, 0));
    Windows windows;
    for (size_t i = 0; i < count; ++i) {
        demand(strides.at(i) > 0 && dilations.at(i) > 0, "a stride or a dilation is not positive");
        windows.push_back({sizes[i], strides[i], dilations[i], pads.at(i), pads.at(count + i)});
    }
    return windows;
}

Windows sliding_windows(const Node& node, const Value& value, const Dims& sizes) {
    const Dims extents = spatial_extents(value);
    demand(sizes.size() == extents.size(), "its window has another number of axes than its input");
    const std::string padding = node.text("auto_pad", "NOTSET");
    Windows windows = windows_of(node, sizes);
    for (size_t i = 0; i < windows.size(); ++i) {
        Window& window = windows[i];
        if (padding.starts_with("SAME")) {
            window.pad_evenly(extents[i], padding == "SAME_UPPER");
        } else if (node.integer("ceil_mode", 0) != 0 && padding != "VALID") {
            // No window may start in the padding at the far end.
            const Dim room = extents[i] + window.before;
            window.count =
                min(ceil_div(room + window.after - window.reach(), window.stride) + 1, ceil_div(room, window.stride));
        } else {
            window.count_positions(extents[i]);
        }
    }
    return windows;
}

Value per_channel(const Node& node, size_t input) { return along_axis(node.network, node[input], 1, node[0].rank()); }

Value with_bias(const Node& node, const Value& value) {
    return node.has(2) ? map(node.network, value.type, "{0} + {1}", {value, per_channel(node, 2)}) : value;
}

Results convolution(const Node& node) {
    const std::optional<Value> total = convolve_before_dequantising(node);
    return with_bias(node, total ? *total : convolve_as(node, node[0], node[1]));
}

Results transposed_convolution(const Node& node) {
    const Dims extents = spatial_extents(node[0]);
    Windows windows = windows_of(node, spatial_extents(node[1]));
    const auto extra = node.integers("output_padding", std::vector<int64_t>(windows.size(), 0));
    const auto wanted = node.integers("output_shape");
    const std::string padding = node.text("auto_pad", "NOTSET");
    for (size_t i = 0; i < windows.size(); ++i) {
        Window& window = windows[i];
        const Dim whole = window.stride * (extents.at(i) - 1) + extra.at(i) + window.reach();
        window.count = whole - window.before - window.after;
        if (wanted.empty() && !padding.starts_with("SAME")) continue;
        window.count = wanted.empty() ? extents[i] * window.stride : wanted.at(wanted.size() - windows.size() + i);
        const Dim total = max(whole - window.count, 0);
        window.before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    return with_bias(node, convolve_transposed(node.network, node[0], node[1], windows, node.integer("group", 1)));
}

Value pooled(const Node& node, Pooling pooling) {
    const auto sizes = node.integers("kernel_shape");
    return pool(node.network, node[0], sliding_windows(node, node[0], {sizes.begin(), sizes.end()}), pooling);
}

Results mean_pool(const Node& node) {
    return pooled(node, node.integer("count_include_pad", 0) != 0 ? Pooling::MeanWithPadding : Pooling::Mean);
}

Results product(const Node& node) {
    const std::optional<Value> total = multiply_before_dequantising(node, false);
    return total ? *total : multiply_matrices(node.network, node[0], node[1]);
}

Results general_product(const Node& node) {
    Network& network = node.network;
    const auto operand = [&](size_t input, const char* flag) {
        const size_t rank = node[input].rank();
        return node.integer(flag, 0) != 0 && rank > 1 ? move_axis(network, node[input], rank - 1, rank - 2)
                                                      : node[input];
    };
    const auto scaled = [&](const Value& value, const char* name) {
        const double factor = node.real(name, 1);
        return factor == 1 ? value
                           : map(network, value.type, "{0} * {1}", {value, Value::of_number(factor, value.type)});
    };
    std::optional<Value> sums;
    if (node.integer("transA", 0) == 0) sums = multiply_before_dequantising(node, node.integer("transB", 0) != 0);
    if (!sums) {
        const Value left = operand(0, "transA");
        sums = multiply_matrices(network, left, operand(1, "transB"));
    }
    const Value total = scaled(*sums, "alpha");
    return node.has(2) && node.real("beta", 1) != 0
               ? map(network, total.type, "{0} + {1}", {total, scaled(node[2], "beta")})
               : total;
}

/// Makes one axis of those from `first` on.
Value as_rows(const Node& node, size_t first) {
    Dims shape(node[0].shape.begin(), node[0].shape.begin() + first);
    shape.push_back(product_of({node[0].shape.begin() + first, node[0].shape.end()}));
    return reshape(node.network, node[0], shape);
}

Value softmax(const Node& node, const std::string& pipeline) {
    if (node.version >= 13) return along_last_axis(node.network, pipeline, node[0], node.axis(-1));
    const size_t axis = node.axis(1);
    return reshape(node.network, along_last_axis(node.network, pipeline, as_rows(node, axis), axis), node[0].shape);
}

std::string epsilon_of(const Node& node) { return literal(node[0].type, node.real("epsilon", 1e-5)); }

/// Returns the first input with each of the `rows` standardised, and the rows' means and inverse deviations.
Values standardised(const Node& node, const Value& rows) {
    const Value each{rows.type, {rows.shape.begin(), rows.shape.end() - 1}};
    Values results = node.network.call("standardise", {node.network.array(rows), epsilon_of(node)},
                                       {{rows.type, rows.shape}, each, each});
    results[0] = reshape(node.network, results[0], node[0].shape);
    return results;
}

Value scaled_and_shifted(const Node& node, const Value& value, const Value& scale, const std::optional<Value>& shift) {
    return shift ? map(node.network, value.type, "{0} * {1} + {2}", {value, scale, *shift})
                 : map(node.network, value.type, "{0} * {1}", {value, scale});
}

Results layer_norm(const Node& node) {
    Values results = standardised(node, as_rows(node, node.axis(-1)));
    results[0] = scaled_and_shifted(node, results[0], node[1], node.has(2) ? node.inputs[2] : std::nullopt);
    Dims kept = results[1].shape;
    kept.resize(node[0].rank(), 1);
    for (const size_t i : {1, 2}) {
        if (node.wants(i)) results[i] = cast(node.network, reshape(node.network, results[i], kept), Type::F32);
    }
    return results;
}

Results rms_norm(const Node& node) {
    const Value rows = as_rows(node, node.axis(-1));
    const Value result =
        node.network.call("rms_norm", {node.network.array(rows), epsilon_of(node)}, rows.type, rows.shape);
    return scaled_and_shifted(node, reshape(node.network, result, node[0].shape), node[1], {});
}

Results instance_norm(const Node& node) {
    spatial_extents(node[0]);
    const Value value = standardised(node, as_rows(node, 2))[0];
    const Value scale = per_channel(node, 1);
    return scaled_and_shifted(node, value, scale, per_channel(node, 2));
}

Results group_norm(const Node& node) {
    demand(node.version >= 21, "before operator set 21 it has another meaning, which ONNX withdrew");
    const Dims groups = with_inferred_extent(node[0], {node[0].shape.at(0), node.integer("num_groups"), -1});
    const Value value = standardised(node, reshape(node.network, node[0], groups))[0];
    const Value scale = per_channel(node, 1);
    return scaled_and_shifted(node, value, scale, per_channel(node, 2));
}

Results batch_norm(const Node& node) {
    demand(node.integer("training_mode", 0) == 0, "it is set for training");
    Network& network = node.network;
    const Type type = node[0].type;
    const Value factor = map(network, type, "{0} / sqrt({1} + " + epsilon_of(node) + ")", {node[1], node[4]});
    return map(network, type, "({0} - {1}) * {2} + {3}",
               {node[0], per_channel(node, 3), along_axis(network, factor, 1, node[0].rank()), per_channel(node, 2)});
}

Results unit_norm(const Node& node) {
    const bool squares = node.integer("p", 2) == 2;
    const Value total =
        reduce(node.network, node[0], {node.axis(-1)}, true, node[0].type, "sum", squares ? "{0} * {0}" : "abs({0})");
    return map(node.network, total.type,
               squares ? "select({1} == 0.0, 0.0, {0} / sqrt({1}))" : "select({1} == 0.0, 0.0, {0} / {1})",
               {node[0], total});
}

Results local_response_norm(const Node& node) {
    Network& network = node.network;
    const Type type = node[0].type;
    const int64_t size = node.integer("size");
    const size_t last = axis_among(-1, node[0].rank());
    const Value squares = move_axis(network, map(network, type, "{0} * {0}", {node[0]}), 1, last);
    const Window window{.size = size, .before = (Dim(size) - 1) / 2, .count = node[0].shape[1]};
    const Value sums = move_axis(network, pool(network, squares, {window}, Pooling::Sum), last, 1);
    const auto number = [&](double value) { return Value::of_number(value, type); };
    return map(network, type, "{0} / pow({2} + {3} * {1}, {4})",
               {node[0], sums, number(node.real("bias", 1)),
                number(node.real("alpha", 1e-4) / static_cast<double>(size)), number(node.real("beta", 0.75))});
}

}  // namespace

Windows windows_for(const Node& node, const Value& value, const Value& filters) {
    return sliding_windows(node, value, spatial_extents(filters));
}

Value convolve_as(const Node& node, const Value& value, const Value& filters) {
    return convolve(node.network, value, filters, windows_for(node, value, filters), node.integer("group", 1));
}

void add_layers(Operators& operators) {
    operators["AveragePool"] = in_computing_type(mean_pool);
    operators["BatchNormalization"] = in_computing_type(batch_norm);
    operators["Conv"] = in_computing_type(convolution);
    operators["ConvTranspose"] = in_computing_type(transposed_convolution);
    operators["Gemm"] = in_computing_type(general_product);
    operators["GroupNormalization"] = in_computing_type(group_norm);
    operators["InstanceNormalization"] = in_computing_type(instance_norm);
    operators["LRN"] = in_computing_type(local_response_norm);
    operators["LayerNormalization"] = in_computing_type(layer_norm);
    operators["LogSoftmax"] = [](const Node& node) { return softmax(node, "log_softmax"); };
    operators["LpNormalization"] = in_computing_type(unit_norm);
    operators["MatMul"] = in_computing_type(product);
    operators["MaxPool"] = [](const Node& node) { return pooled(node, Pooling::Max); };
    operators["RMSNormalization"] = in_computing_type(rms_norm);
    operators["Softmax"] = [](const Node& node) { return softmax(node, "softmax"); };
}

}  // namespace weft::nn::onnx
