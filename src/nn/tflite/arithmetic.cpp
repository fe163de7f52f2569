// The operators that work element by element. Scales are combined in the precision that TensorFlow Lite's reference
// kernels use, since the last bit of a multiplier can change a result.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "nn/tflite/node.h"

namespace weft::nn::tflite {
namespace {

enum Activation : uint8_t { kNone, kRelu, kWithinOne, kRelu6 };

std::string centred_text(const Node& node, size_t input) {
    return fmt::format("(i32({{{}}}) - {})", input, node[input].zero_point);
}

Values sum(const Node& node, char sign) {
    if (!node.is_quantised())
        return {finished(node, node.byte(0), fmt::format("{{0}} {} {{1}}", sign), {node[0], node[1]})};
    constexpr int kHeadroom = 20;
    const double common = 2 * std::max(node[0].scale(), node[1].scale());
    const auto term = [&](size_t input) {
        return Multiplier(node[input].scale() / common)
            .times(fmt::format("{} << {}", centred_text(node, input), kHeadroom));
    };
    const Multiplier back(common / ((1 << kHeadroom) * node.output().scale()));
    return {
        finished(node, node.byte(0), back.times(fmt::format("{} {} {}", term(0), sign, term(1))), {node[0], node[1]})};
}

Values product(const Node& node) {
    if (!node.is_quantised()) return {finished(node, node.byte(0), "{0} * {1}", {node[0], node[1]})};
    const Multiplier factor(node[0].scale() * node[1].scale() / node.output().scale());
    return {finished(node, node.byte(0), factor.times(centred_text(node, 0) + " * " + centred_text(node, 1)),
                     {node[0], node[1]})};
}

Values clamped(const Node& node, Activation activation) {
    if (!node.is_quantised()) return {finished(node, activation, "{0}", {node[0]})};
    return {finished(node, activation, Multiplier(node[0].scale() / node.output().scale()).times(centred_text(node, 0)),
                     {node[0]})};
}

Values leaky(const Node& node) {
    const auto alpha = node.options.scalar<float>(0);
    if (!node.is_quantised())
        return {finished(node, kNone, "leaky_relu({0}, {1})", {node[0], Value::of_number(alpha, node[0].type)})};
    const std::string x = centred_text(node, 0);
    return {
        finished(node, kNone,
                 fmt::format("select({} >= 0, {}, {})", x, Multiplier(node[0].scale() / node.output().scale()).times(x),
                             Multiplier(node[0].scale() * alpha / node.output().scale()).times(x)),
                 {node[0]})};
}

Values leaky_by_channel(const Node& node) {
    if (!node.is_quantised()) return {finished(node, kNone, "leaky_relu({0}, {1})", {node[0], node[1]})};
    const std::string x = centred_text(node, 0);
    const Multiplier below(node[0].scale() * node[1].scale() / node.output().scale());
    return {
        finished(node, kNone,
                 fmt::format("select({} >= 0, {}, {})", x, Multiplier(node[0].scale() / node.output().scale()).times(x),
                             below.times(x + " * " + centred_text(node, 1))),
                 {node[0], node[1]})};
}

Values hard_swish(const Node& node) {
    if (!node.is_quantised()) return {finished(node, kNone, "hard_swish({0})", {node[0]})};
    const auto narrowed = [](float factor) {
        const Multiplier wide(factor);
        return fmt::format("{}, {}", std::min<int64_t>((int64_t{wide.fraction} + (1 << 15)) >> 16, INT16_MAX),
                           wide.exponent);
    };
    const float fine = node[0].scale() / 128;
    return {finished(node, kNone,
                     fmt::format("fixed_hard_swish({}, {}, {})", centred_text(node, 0),
                                 narrowed(fine / node.output().scale()), narrowed(fine / (3.0F / 32768))),
                     {node[0]})};
}

/// For bytes it looks the function up.
Values curve(const Node& node, const std::string& formula, float (*function)(float)) {
    if (!node.is_quantised()) return {finished(node, kNone, formula, {node[0]})};
    const Operand& input = node[0];
    const Operand& output = node.output();
    demand(input.type == output.type, "its input and output differ in type");
    std::string table;
    for (int byte = 0; byte < 256; ++byte) {
        const auto place = static_cast<float>(Scalar::of_bits(input.type, byte).as_int() - input.zero_point);
        const float steps = std::round(function(input.scale() * place) * (1 / output.scale()));
        table += static_cast<char>(Scalar::of_float(output.type, static_cast<double>(steps) + output.zero_point).bits);
    }
    const Value values = Value::of_tensor({output.type, {256}, SharedBytes::of(table)}, "table");
    return {node.network.stage(output.type, input.shape, [&](const Dims& index) {
        return node.network.read(values, {Dim::symbol(fmt::format("u8({})", node.network.read(input, index)))});
    })};
}

Values quantise(const Node& node) {
    demand(node.output().is_quantised(), "its output is not quantised");
    const float scale = node.output().scale();
    if (node[0].is_quantised())
        return {finished(node, kNone,
                         Multiplier(static_cast<double>(node[0].scale()) / scale).times(centred_text(node, 0)),
                         {node[0]})};
    return {finished(node, kNone, "i32(clamp(rounded_away({0} / {1}), -1e6, 1e6))",
                     {node[0], Value::of_number(scale, Type::F32)})};
}

/// The operators that need no scales, and those that Weft has for floats alone.
struct Plain {
    const char* name;
    const char* formula;
    bool takes_quantised = false;
};

constexpr Plain kPlain[] = {
    {"ABS", "abs({0})"},
    {"COS", "cos({0})"},
    {"EXP", "exp({0})"},
    {"FLOOR", "floor({0})"},
    {"LOG", "log({0})"},
    {"MAXIMUM", "max({0}, {1})", true},
    {"MINIMUM", "min({0}, {1})", true},
    {"NEG", "-{0}"},
    {"POW", "pow({0}, {1})"},
    {"RSQRT", "1.0 / sqrt({0})"},
    {"SIN", "sin({0})"},
    {"SQRT", "sqrt({0})"},
    {"SQUARE", "{0} * {0}"},
    {"SQUARED_DIFFERENCE", "({0} - {1}) * ({0} - {1})"},
};

Values plain(const Node& node, const Plain& op) {
    demand(op.takes_quantised || is_float(node[0].type), "Weft has it for floats alone");
    const bool is_binary = std::string_view(op.formula).find("{1}") != std::string_view::npos;
    return {map(node.network, node[0].type, op.formula, is_binary ? Values{node[0], node[1]} : Values{node[0]})};
}

}  // namespace

void add_arithmetic(Operators& operators) {
    for (const Plain& op : kPlain) operators[op.name] = [&](const Node& node) { return plain(node, op); };
    operators["ADD"] = [](const Node& node) { return sum(node, '+'); };
    operators["CAST"] = [](const Node& node) { return Values{cast(node.network, node[0], node.output().type)}; };
    operators["DEQUANTIZE"] = [](const Node& node) { return Values{dequantised(node.network, node[0])}; };
    operators["DIV"] = [](const Node& node) {
        demand(is_float(node[0].type), "Weft has it for floats alone");
        return Values{finished(node, node.byte(0), "{0} / {1}", {node[0], node[1]})};
    };
    operators["GELU"] = [](const Node& node) {
        return plain(node, {"GELU", node.byte(0) != 0 ? "tanh_gelu({0})" : "gelu({0})"});
    };
    operators["HARD_SWISH"] = hard_swish;
    operators["LEAKY_RELU"] = leaky;
    operators["LOGISTIC"] = [](const Node& node) {
        return curve(node, "sigmoid({0})", [](float x) { return 1 / (1 + std::exp(-x)); });
    };
    operators["MUL"] = product;
    operators["PRELU"] = leaky_by_channel;
    operators["QUANTIZE"] = quantise;
    operators["RELU"] = [](const Node& node) { return clamped(node, kRelu); };
    operators["RELU6"] = [](const Node& node) { return clamped(node, kRelu6); };
    operators["RELU_N1_TO_1"] = [](const Node& node) { return clamped(node, kWithinOne); };
    operators["SUB"] = [](const Node& node) { return sum(node, '-'); };
    operators["TANH"] = [](const Node& node) { return curve(node, "tanh({0})", [](float x) { return std::tanh(x); }); };
}

}  // namespace weft::nn::tflite
