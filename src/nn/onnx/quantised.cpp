// The operators on integers that stand for floats.
#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

/// A scale or a zero point, for each element of the first input: it may be one, one for an axis, or one for a block.
Value for_each_element(const Node& node, const Value& given) {
    const int64_t block = node.integer("block_size", 0);
    if (product_of(given.shape) == 1) return reshape(node.network, given, {});
    const size_t axis = node.axis(1);
    if (block <= 0) return along_axis(node.network, given, axis, node[0].rank());
    return remap(node.network, given, node[0].shape, [&](Dims index) {
        index[axis] = index[axis] / block;
        return index;
    });
}

Value quantise(const Node& node) {
    Network& network = node.network;
    const int64_t wanted = node.integer("output_dtype", 0);
    const Value zero = node.input_or(2, 0, wanted == 0 ? Type::U8 : type_numbered(wanted));
    const Type real = is_float(node[1].type) ? node[1].type : Type::F32;
    return map(network, zero.type, is_half(real) ? "quantised(f32({0} / {1}), 1.0, {2})" : "quantised({0}, {1}, {2})",
               {cast(network, node[0], real), for_each_element(node, cast(network, node[1], real)),
                for_each_element(node, zero)});
}

Value dequantise(const Node& node) {
    Network& network = node.network;
    const int64_t wanted = node.integer("output_dtype", 0);
    const Value scale = for_each_element(node, widened(network, node[1]));
    const Value real = map(network, scale.type, "dequantised({0}, {1}, {2})",
                           {node[0], scale, for_each_element(node, node.input_or(2, 0, node[0].type))});
    return cast(network, real, wanted == 0 ? node[1].type : type_numbered(wanted));
}

Values quantise_to_range(const Node& node) {
    Network& network = node.network;
    std::vector<size_t> axes;
    while (axes.size() < node[0].rank()) axes.push_back(axes.size());
    const Value least = reduce(network, node[0], axes, false, Type::F32, "min");
    const Value most = reduce(network, node[0], axes, false, Type::F32, "max");
    const Value range = map(network, Type::F32, "max({1}, 0.0) - min({0}, 0.0)", {least, most});
    const Value scale = map(network, Type::F32, "select({0} == 0.0, 1.0, {0} / 255.0)", {range});
    const Value zero = map(network, Type::U8, "quantised(-min({0}, 0.0), {1}, u8(0))", {least, scale});
    return {map(network, Type::U8, "quantised({0}, {1}, {2})", {node[0], scale, zero}), scale, zero};
}

/// An input less its zero point, which may have an element for each place on `axis`.
Value centred(const Node& node, size_t input, size_t zero_input, int64_t axis) {
    const Value& value = node[input];
    const Value zero = node.input_or(zero_input, 0, value.type);
    if (zero.uniform() == 0) return cast(node.network, value, Type::I32);
    const bool is_vector = zero.rank() == 1 && zero.shape[0] != 1;
    return map(
        node.network, Type::I32, "i32({0}) - i32({1})",
        {value, is_vector ? along_axis(node.network, zero, axis_among(axis, value.rank()), value.rank()) : zero});
}

Value integer_product(const Node& node, size_t left, size_t left_zero, size_t right, size_t right_zero) {
    const Value rows = centred(node, left, left_zero, -2);
    return multiply_matrices(node.network, rows, centred(node, right, right_zero, -1));
}

Value integer_convolution(const Node& node, size_t value, size_t zero, size_t filters, size_t filter_zero) {
    const Value image = centred(node, value, zero, 1);
    return convolve_as(node, image, centred(node, filters, filter_zero, 0));
}

Value requantised(const Node& node, const Value& total, const Value& right_scale) {
    return map(node.network, node[7].type, "quantised(f32({0}) * (f32({1}) * f32({2}) / f32({3})), 1.0, {4})",
               {total, node[1], right_scale, node[6], node[7]});
}

Value quantised_convolution(const Node& node) {
    Value total = integer_convolution(node, 0, 2, 3, 5);
    if (node.has(8))
        total = map(node.network, Type::I32, "{0} + {1}", {total, along_axis(node.network, node[8], 1, total.rank())});
    return requantised(node, total, along_axis(node.network, node[4], 1, total.rank()));
}

}  // namespace

void add_quantised(Operators& operators) {
    operators["ConvInteger"] = [](const Node& node) { return integer_convolution(node, 0, 2, 1, 3); };
    operators["DequantizeLinear"] = dequantise;
    operators["DynamicQuantizeLinear"] = quantise_to_range;
    operators["MatMulInteger"] = [](const Node& node) { return integer_product(node, 0, 2, 1, 3); };
    operators["QLinearConv"] = quantised_convolution;
    operators["QLinearMatMul"] = [](const Node& node) {
        return requantised(node, integer_product(node, 0, 2, 3, 5), node[4]);
    };
    operators["QuantizeLinear"] = quantise;
}

}  // namespace weft::nn::onnx
