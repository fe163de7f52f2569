// The kernels that compute: element by element, as reductions, and as products.
#include <fmt/core.h>

#include <numeric>

#include "nn/executorch/node.h"

namespace weft::nn::executorch {
namespace {

/// Its operands are the first arguments, in the type of the result.
struct Formula {
    const char* name;
    size_t operands;
    const char* text;
};

constexpr Formula kFormulas[] = {
    {"abs", 1, "abs({0})"},
    {"add", 3, "{0} + {1} * {2}"},
    {"ceil", 1, "ceil({0})"},
    {"cos", 1, "cos({0})"},
    {"erf", 1, "erf({0})"},
    {"exp", 1, "exp({0})"},
    {"floor", 1, "floor({0})"},
    {"hardtanh", 3, "clamp({0}, {1}, {2})"},
    {"leaky_relu", 2, "leaky_relu({0}, {1})"},
    {"log", 1, "log({0})"},
    {"logical_and", 2, "{0} & {1}"},
    {"logical_not", 1, "!{0}"},
    {"logical_or", 2, "{0} | {1}"},
    {"maximum", 2, "max({0}, {1})"},
    {"minimum", 2, "min({0}, {1})"},
    {"mul", 2, "{0} * {1}"},
    {"neg", 1, "-{0}"},
    {"pow", 2, "pow({0}, {1})"},
    {"reciprocal", 1, "1.0 / {0}"},
    {"relu", 1, "relu({0})"},
    {"round", 1, "round({0})"},
    {"rsqrt", 1, "1.0 / sqrt({0})"},
    {"sigmoid", 1, "sigmoid({0})"},
    {"sin", 1, "sin({0})"},
    {"sqrt", 1, "sqrt({0})"},
    {"sub", 3, "{0} - {1} * {2}"},
    {"tanh", 1, "tanh({0})"},
};

Value apply(const Node& node, size_t count, const std::string& formula) {
    const Type type = computing_type(node.result().type);
    Values operands;
    while (operands.size() < count) operands.push_back(node.as(operands.size(), type));
    return map(node.network, type, formula, operands);
}

Values compared(const Node& node, std::string_view relation) {
    Type type = Type::I64;
    for (const size_t place : {1, 0}) {
        // A number does not widen a tensor of floats.
        const bool is_number = node.arguments.at(place).kind == Node::Argument::Kind::Real;
        if (is_float(node[place].type) && type != Type::F64)
            type = is_number ? Type::F32 : computing_type(node[place].type);
    }
    return {
        map(node.network, Type::Bool, fmt::format("{{0}} {} {{1}}", relation), {node.as(0, type), node.as(1, type)})};
}

Values clamped(const Node& node) {
    const Type type = computing_type(node.result().type);
    Value value = node.as(0, type);
    if (node.has(1)) value = map(node.network, type, "max({0}, {1})", {value, node.as(1, type)});
    if (node.has(2)) value = map(node.network, type, "min({0}, {1})", {value, node.as(2, type)});
    return {value};
}

/// With no axes named, it takes them all.
std::vector<size_t> reduced_axes(const Node& node) {
    std::set<size_t> axes;
    for (const int64_t axis : node.integers(1)) axes.insert(axis_among(axis, node[0].rank()));
    if (!axes.empty()) return {axes.begin(), axes.end()};
    std::vector<size_t> all(node[0].rank());
    std::iota(all.begin(), all.end(), 0);
    return all;
}

Value reduced(const Node& node, std::string_view reduction) {
    const Type type = computing_type(node.result().type);
    return reduce(node.network, node.as(0, type), reduced_axes(node), false, type, reduction);
}

Values mean(const Node& node) {
    Dim count = 1;
    for (const size_t axis : reduced_axes(node)) count = count * node[0].shape[axis];
    const Value sums = reduced(node, "sum");
    return {map(node.network, sums.type, "{0} / " + count.text(), {sums})};
}

Values place_of(const Node& node, std::string_view reduction) {
    const Value value = node.has(1) ? node[0] : reshape(node.network, node[0], {product_of(node[0].shape)});
    return {reduce(node.network, widened(node.network, value), {node.has(1) ? node.axis(1, value) : 0}, false,
                   Type::I64, reduction)};
}

Value product(const Node& node, size_t first) {
    const Type type = computing_type(node.result().type);
    return multiply_matrices(node.network, node.as(first, type), node.as(first + 1, type));
}

Values biased_product(const Node& node) {
    const Value totals = product(node, 1);
    return {map(node.network, totals.type, "{0} * {1} + {2} * {3}",
                {node.as(0, totals.type), node.as(3, totals.type), totals, node.as(4, totals.type)})};
}

Values convolution(const Node& node) {
    enum Place : uint8_t { kFilters = 1, kBias, kStrides, kPadding, kDilations, kIsTransposed, kGroups = 8 };
    const Type type = computing_type(node.result().type);
    const Value filters = node.as(kFilters, type);
    Windows windows;
    for (size_t axis = 2; axis < filters.rank(); ++axis) {
        const auto along = [&](size_t place) {
            return node.integers(place).at(node.integers(place).size() == 1 ? 0 : axis - 2);
        };
        windows.push_back({filters.shape[axis], along(kStrides), along(kDilations), along(kPadding), along(kPadding),
                           node.result().shape.at(axis)});
    }
    const Value totals = (node.integer(kIsTransposed) != 0 ? convolve_transposed : convolve)(
        node.network, node.as(0, type), filters, windows, node.integer(kGroups));
    if (!node.has(kBias)) return {totals};
    return {map(node.network, type, "{0} + {1}",
                {totals, along_axis(node.network, node.as(kBias, type), 1, totals.rank())})};
}

/// The scale and the zero point follow the input. Those for each channel are followed by their axis.
Value by_channel(const Node& node, size_t place, Type type) {
    const Value value = node.has(place) ? node.as(place, type) : Value::of_number(0, type);
    return product_of(value.shape) == 1 ? reshape(node.network, value, {})
                                        : along_axis(node.network, value, node.axis(3, node[0]), node[0].rank());
}

Values quantised(const Node& node) {
    return {map(node.network, Type::I64, "clamp(i64(i32(round({0} * (1.0 / {1})))) + {2}, {3}, {4})",
                {node.as(0, Type::F32), node.as(1, Type::F32), node.as(2, Type::I64), node.as(3, Type::I64),
                 node.as(4, Type::I64)})};
}

Values dequantised(const Node& node) {
    return {map(node.network, Type::F32, "f32(i32({0}) - {2}) * {1}",
                {node[0], by_channel(node, 1, Type::F32), by_channel(node, 2, Type::I32)})};
}

}  // namespace

void add_arithmetic(Operators& operators) {
    for (const Formula& formula : kFormulas) {
        operators[fmt::format("aten::{}", formula.name)] = [&](const Node& node) {
            return Values{apply(node, formula.operands, formula.text)};
        };
    }
    const std::map<std::string, std::string_view> relations = {{"eq", "=="}, {"ge", ">="}, {"gt", ">"},
                                                               {"le", "<="}, {"lt", "<"},  {"ne", "!="}};
    for (const auto& relation : relations)
        operators["aten::" + relation.first] = [sign = relation.second](const Node& node) {
            return compared(node, sign);
        };
    for (const std::string name : {"softmax", "log_softmax"}) {
        operators["aten::_" + name] = [name](const Node& node) {
            return Values{along_last_axis(node.network, name, node[0], node.axis(1, node[0]))};
        };
    }
    for (const std::string name : {"max", "min"}) {
        operators["aten::a" + name] = [name](const Node& node) { return Values{reduced(node, name)}; };
        operators["aten::arg" + name] = [name](const Node& node) { return place_of(node, "arg" + name); };
    }
    for (const std::string library : {"quantized_decomposed::", "cortex_m::"}) {
        operators[library + "quantize_per_tensor"] = quantised;
        operators[library + "dequantize_per_tensor"] = dequantised;
    }
    operators["quantized_decomposed::dequantize_per_channel"] = dequantised;
    operators["aten::addmm"] = biased_product;
    operators["aten::bmm"] = operators["aten::mm"] = [](const Node& node) { return Values{product(node, 0)}; };
    operators["aten::clamp"] = clamped;
    operators["aten::convolution"] = convolution;
    operators["aten::div"] = [](const Node& node) {
        demand(!node.has(2), "Weft lacks its rounding modes");
        return Values{apply(node, 2, "{0} / {1}")};
    };
    operators["aten::gelu"] = [](const Node& node) {
        return Values{apply(node, 1, node.arguments.at(1).text == "tanh" ? "tanh_gelu({0})" : "gelu({0})")};
    };
    operators["aten::mean"] = mean;
    operators["aten::sum"] = [](const Node& node) { return Values{reduced(node, "sum")}; };
    operators["aten::where"] = [](const Node& node) {
        const Type type = node.result().type;
        return Values{map(node.network, type, "select({0}, {1}, {2})",
                          {node.as(0, Type::Bool), node.as(1, type), node.as(2, type)})};
    };
}

}  // namespace weft::nn::executorch
