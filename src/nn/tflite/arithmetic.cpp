// The operators that work element by element. Scales are combined in the precision that TensorFlow Lite's reference
// kernels use, since the last bit of a multiplier can change a result.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "nn/tflite/node.h"

namespace weft::nn::tflite {
namespace {

enum Activation : uint8_t { kNone, kRelu, kWithinOne, kRelu6 };

/// One input's scale over twice the larger, with `headroom` more bits.
std::string aligned_text(const Node& node, size_t input, int headroom) {
    const double common = 2 * std::max(node[0].scale(), node[1].scale());
    return Multiplier(node[input].scale() / common).times(fmt::format("{} << {}", centred_text(node, input), headroom));
}

/// Sums of 16 bits only shift, if all their scales are powers of two and their options allow it.
std::optional<Values> shifted_sum(const Node& node, char sign) {
    const auto is_power = [](const Operand& x) { return std::abs(std::remainder(std::log2(x.scale()), 1.0F)) < 1e-3F; };
    if (node[0].type != Type::I16 || node.options.scalar<uint8_t>(1, 1) == 0 || !is_power(node[0]) ||
        !is_power(node[1]) || !is_power(node.output()) || (sign == '+' && !node.options)) {
        return std::nullopt;
    }
    const auto term = [&](size_t input) {
        const int64_t bits = std::lround(std::log2(node.output().scale() / node[input].scale()));
        demand(bits >= 0 && bits < 32, "its output's scale is finer than an input's");
        return fmt::format("shifted_down(i32({{{}}}), {})", input, bits);
    };
    return Values{finished(node, node.byte(0), fmt::format("{} {} {}", term(0), sign, term(1)), {node[0], node[1]})};
}

Values sum(const Node& node, char sign) {
    if (!node.is_quantised())
        return {finished(node, node.byte(0), fmt::format("{{0}} {} {{1}}", sign), {node[0], node[1]})};
    if (const std::optional<Values> shifted = shifted_sum(node, sign)) return *shifted;
    const int headroom = node[0].type == Type::I16 ? 15 : 20;
    const double common = 2 * std::max(node[0].scale(), node[1].scale());
    const Multiplier back(common / (static_cast<float>(1 << headroom) * node.output().scale()));
    const std::string total =
        fmt::format("{} {} {}", aligned_text(node, 0, headroom), sign, aligned_text(node, 1, headroom));
    return {finished(node, node.byte(0), back.times(total), {node[0], node[1]})};
}

Values squared_difference(const Node& node) {
    if (!node.is_quantised()) return {finished(node, kNone, "({0} - {1}) * ({0} - {1})", {node[0], node[1]})};
    const int headroom = node[0].type == Type::I16 ? 0 : 7;
    const double common = 2 * std::max(node[0].scale(), node[1].scale());
    const Multiplier back(common * common / (static_cast<float>(1 << 2 * headroom) * node.output().scale()));
    const Value difference =
        map(node.network, Type::I32, aligned_text(node, 0, headroom) + " - " + aligned_text(node, 1, headroom),
            {node[0], node[1]});
    return {finished(node, kNone, back.times("{0} * {0}"), {difference})};
}

Values magnitude(const Node& node) {
    if (!node.is_quantised()) return {finished(node, kNone, "abs({0})", {node[0]})};
    const Multiplier scale(node[0].scale() / node.output().scale());
    return {finished(node, kNone, scale.times(fmt::format("abs{}", centred_text(node, 0))), {node[0]})};
}

/// Quantised bytes are compared in the steps of the real numbers, with 8 bits after the point.
Values compared(const Node& node, std::string_view relation) {
    const auto side = [&](size_t input) {
        if (!node[input].is_quantised() || bytes_of(node[input].type) != 1) return fmt::format("{{{}}}", input);
        return Multiplier(node[input].scale()).times(centred_text(node, input) + " << 8");
    };
    return {map(node.network, Type::Bool, fmt::format("{} {} {}", side(0), relation, side(1)), {node[0], node[1]})};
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
    demand(bytes_of(node[0].type) == 1, "Weft has it for floats and quantised bytes");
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

/// The operators that need no scales.
struct Plain {
    enum Takes : uint8_t { kFloats, kUnquantised, kAnything };

    const char* name;
    const char* formula;
    Takes takes = kFloats;
};

constexpr Plain kPlain[] = {
    {"CEIL", "ceil({0})"},
    {"COS", "cos({0})"},
    {"FLOOR", "floor({0})"},
    {"FLOOR_MOD", "{0} % {1}", Plain::kUnquantised},
    {"LOGICAL_AND", "{0} & {1}", Plain::kUnquantised},
    {"LOGICAL_NOT", "!{0}", Plain::kUnquantised},
    {"LOGICAL_OR", "{0} | {1}", Plain::kUnquantised},
    {"MAXIMUM", "max({0}, {1})", Plain::kAnything},
    {"MINIMUM", "min({0}, {1})", Plain::kAnything},
    {"NEG", "-{0}", Plain::kUnquantised},
    {"POW", "pow({0}, {1})"},
    {"ROUND", "round({0})"},
    {"SELECT_V2", "select({0}, {1}, {2})", Plain::kAnything},
    {"SIGN", "sign({0})", Plain::kUnquantised},
    {"SIN", "sin({0})"},
    {"SQRT", "sqrt({0})"},
    {"SQUARE", "{0} * {0}", Plain::kUnquantised},
};

Values plain(const Node& node, const Plain& op) {
    demand(op.takes != Plain::kFloats || is_float(node[0].type), "Weft has it for floats alone");
    demand(op.takes == Plain::kAnything || !node[0].is_quantised(), "Weft lacks it for quantised values");
    Values operands;
    while (std::string_view(op.formula).find(fmt::format("{{{}}}", operands.size())) != std::string_view::npos)
        operands.push_back(node[operands.size()]);
    return {map(node.network, operands.back().type, op.formula, operands)};
}

Values quotient(const Node& node) {
    demand(!node.is_quantised(), "Weft lacks it for quantised values");
    return {finished(node, node.byte(0), is_float(node[0].type) ? "{0} / {1}" : "truncated_quotient({0}, {1})",
                     {node[0], node[1]})};
}

/// A condition of one axis chooses whole rows.
Values chosen(const Node& node) {
    const Value condition = node[0].rank() == 1 ? along_axis(node.network, node[0], 0, node[1].rank()) : Value(node[0]);
    return {map(node.network, node[1].type, "select({0}, {1}, {2})", {condition, node[1], node[2]})};
}

}  // namespace

void add_arithmetic(Operators& operators) {
    for (const Plain& op : kPlain) operators[op.name] = [&](const Node& node) { return plain(node, op); };
    operators["ABS"] = magnitude;
    operators["ADD"] = [](const Node& node) { return sum(node, '+'); };
    operators["CAST"] = [](const Node& node) { return Values{cast(node.network, node[0], node.output().type)}; };
    operators["DEQUANTIZE"] = [](const Node& node) { return Values{dequantised(node.network, node[0])}; };
    operators["DIV"] = quotient;
    operators["FLOOR_DIV"] = [](const Node& node) {
        return plain(node, {"", is_float(node[0].type) ? "floor({0} / {1})" : "{0} / {1}", Plain::kUnquantised});
    };
    const std::map<std::string, std::string_view> relations = {{"EQUAL", "=="},         {"GREATER", ">"},
                                                               {"GREATER_EQUAL", ">="}, {"LESS", "<"},
                                                               {"LESS_EQUAL", "<="},    {"NOT_EQUAL", "!="}};
    for (const auto& relation : relations)
        operators[relation.first] = [sign = relation.second](const Node& node) { return compared(node, sign); };
    operators["HARD_SWISH"] = hard_swish;
    operators["LEAKY_RELU"] = leaky;
    operators["MUL"] = product;
    operators["PRELU"] = leaky_by_channel;
    operators["QUANTIZE"] = quantise;
    operators["RELU"] = [](const Node& node) { return clamped(node, kRelu); };
    operators["RELU6"] = [](const Node& node) { return clamped(node, kRelu6); };
    operators["RELU_N1_TO_1"] = [](const Node& node) { return clamped(node, kWithinOne); };
    operators["SELECT"] = chosen;
    operators["SQUARED_DIFFERENCE"] = squared_difference;
    operators["SUB"] = [](const Node& node) { return sum(node, '-'); };
}

}  // namespace weft::nn::tflite
