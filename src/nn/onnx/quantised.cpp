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
    const Value zero = for_each_element(node, node.input_or(2, 0, node[0].type));
    Value real = map(network, scale.type, "dequantised({0}, {1}, {2})", {node[0], scale, zero});
    if (node.integer("block_size", 0) <= 0 && real.shape == node[0].shape) {
        real.quantised =
            std::make_shared<Quantised>(Quantised{node[0], scale, zero, scale.rank() == 0 ? 0 : node.axis(1)});
    }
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

/// Whether a product can take its operands as they are: bytes with one zero point, and signed bytes with none.
bool suit_dot_products(const Value& left, const Value& left_zero, const Value& right, const Value& right_zero) {
    return (left.type == Type::U8 || left.type == Type::I8) && left_zero.type == left.type &&
           product_of(left_zero.shape) == 1 && right.type == Type::I8 && right_zero.uniform() == 0;
}

/// Moves signed bytes up by 128. Their differences stay as they are.
Value as_unsigned(Network& network, const Value& bytes) {
    if (bytes.type == Type::U8) return bytes;
    const auto fold = [](const std::vector<Known>& items) { return std::optional(Known{items[0].integer + 128}); };
    return map(network, Type::U8, "u8(i32({0}) + 128)", {bytes}, fold);
}

Value byte_product(Network& network, const Value& left, const Value& zero, const Value& right) {
    const Value rows = as_unsigned(network, left);
    return multiply_bytes(network, rows, as_unsigned(network, reshape(network, zero, {})), right);
}

bool is_plain_convolution(const Node& node) { return node[0].rank() == 4 && node.integer("group", 1) == 1; }

Value byte_convolution(const Node& node, const Value& value, const Value& zero, const Value& filters) {
    Network& network = node.network;
    const Value image = as_unsigned(network, value);
    return convolve_bytes(network, image, as_unsigned(network, reshape(network, zero, {})), filters,
                          windows_for(node, value, filters));
}

/// Whether the node's first two inputs come from such bytes, whose scales are the same for all the `terms` of a total.
bool can_dequantise_later(const Node& node, size_t feature_axis, const Dim& terms) {
    constexpr int64_t kMostTerms = INT32_MAX / (255 * 128);
    const Quantised* left = node[0].quantised.get();
    const Quantised* right = node[1].quantised.get();
    return left != nullptr && right != nullptr && node[0].type == Type::F32 && node[1].type == Type::F32 &&
           left->scale.rank() == 0 && (right->scale.rank() == 0 || right->axis == feature_axis) &&
           terms.number().value_or(INT64_MAX) <= kMostTerms &&
           suit_dot_products(left->integers, left->zero, right->integers, right->zero);
}

/// `axis` is the totals' own for the second input's scales.
Value dequantised_totals(const Node& node, const Value& totals, size_t axis) {
    Network& network = node.network;
    const Value& scales = node[1].quantised->scale;
    const Value along = along_axis(network, reshape(network, scales, {product_of(scales.shape)}), axis, totals.rank());
    return map(network, Type::F32, "f32({0}) * ({1} * {2})", {totals, node[0].quantised->scale, along});
}

Value integer_product(const Node& node, size_t left, size_t left_zero, size_t right, size_t right_zero) {
    const Value zero = node.input_or(left_zero, 0, node[left].type);
    if (suit_dot_products(node[left], zero, node[right], node.input_or(right_zero, 0, Type::I8)))
        return byte_product(node.network, node[left], zero, node[right]);
    const Value rows = centred(node, left, left_zero, -2);
    return multiply_matrices(node.network, rows, centred(node, right, right_zero, -1));
}

Value integer_convolution(const Node& node, size_t value, size_t zero, size_t filters, size_t filter_zero) {
    const Value own = node.input_or(zero, 0, node[value].type);
    if (is_plain_convolution(node) &&
        suit_dot_products(node[value], own, node[filters], node.input_or(filter_zero, 0, Type::I8)))
        return byte_convolution(node, node[value], own, node[filters]);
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

std::optional<Value> convolve_before_dequantising(const Node& node) {
    const Dims& shape = node[1].shape;
    if (!is_plain_convolution(node) || shape.size() != 4 ||
        !can_dequantise_later(node, 0, shape[1] * shape[2] * shape[3]))
        return std::nullopt;
    const Quantised& data = *node[0].quantised;
    return dequantised_totals(node, byte_convolution(node, data.integers, data.zero, node[1].quantised->integers), 1);
}

std::optional<Value> multiply_before_dequantising(const Node& node, bool transposes_right) {
    const size_t features = transposes_right ? 0 : 1;
    if (node[1].rank() != 2 || !can_dequantise_later(node, features, node[1].shape[1 - features])) return std::nullopt;
    const Quantised& data = *node[0].quantised;
    const Value right = move_axis(node.network, node[1].quantised->integers, features, 1);
    const Value totals = byte_product(node.network, data.integers, data.zero, right);
    return dequantised_totals(node, totals, totals.rank() - 1);
}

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
