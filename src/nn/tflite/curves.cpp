// Functions of one number, which quantised models look up in tables; and softmax.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "nn/tflite/node.h"

namespace weft::nn::tflite {
namespace {

using Function = float (*)(float);

Value table_of(Type type, const std::vector<float>& items) {
    std::string bytes;
    for (const float item : items) {
        const uint64_t bits = Scalar::of_float(type, item).bits;
        bytes.append(reinterpret_cast<const char*>(&bits), bytes_of(type));
    }
    return Value::of_tensor({type, {std::ssize(items)}, SharedBytes::of(bytes)}, "table");
}

/// The 513 values that `interpolated` takes. Each is lowered by half of the error midway to the next.
Value interpolation_table(Function function, float input_scale, int32_t input_zero, float output_scale) {
    constexpr int kSteps = 512;
    const float first = input_scale * static_cast<float>(INT16_MIN - input_zero);
    const float last = input_scale * static_cast<float>(INT16_MAX - input_zero);
    const float step = (last - first) / kSteps;
    const float to_output = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
    std::vector<float> items;
    for (int i = 0; i < kSteps; ++i) {
        const float place = first + static_cast<float>(i) * step;
        const float sample = std::round(function(place) * to_output);
        const float between = std::round((function(first + static_cast<float>(i + 1) * step) * to_output + sample) / 2);
        items.push_back(sample - std::round((between - std::round(function(place + step / 2) * to_output)) / 2));
    }
    items.push_back(std::round(function(last) * to_output));
    return table_of(Type::I16, items);
}

Values curve(const Node& node, const std::string& formula, Function function) {
    if (!node.is_quantised()) return {finished(node, 0, formula, {node[0]})};
    Network& network = node.network;
    const Operand& input = node[0];
    const Operand& output = node.output();
    demand(input.type == output.type, "its input and output differ in type");
    if (input.type == Type::I16) {
        const std::string table =
            network.array(interpolation_table(function, input.scale(), input.zero_point, output.scale()));
        return {map(network, Type::I16, fmt::format("i16(interpolated({}, i32({{0}})))", table), {input})};
    }
    std::vector<float> items;
    for (int byte = 0; byte < 256; ++byte) {
        const auto place = static_cast<float>(Scalar::of_bits(input.type, byte).as_int() - input.zero_point);
        items.push_back(std::round(function(input.scale() * place) * (1 / output.scale())) +
                        static_cast<float>(output.zero_point));
    }
    const Value table = table_of(output.type, items);
    return {network.stage(output.type, input.shape, [&](const Dims& index) {
        return network.read(table, {Dim::symbol(fmt::format("u8({})", network.read(input, index)))});
    })};
}

/// Tanh and the sigmoid of 16 bits share a table of their own, whose steps are 24ths.
Values squashed(const Node& node, const std::string& name, Function function) {
    if (!node.is_quantised() || node[0].type != Type::I16) return curve(node, name + "({0})", function);
    double factor = static_cast<double>(node[0].scale()) * 4096 * 3;
    int shift = 0;
    for (; factor <= INT16_MAX / 2.0 && shift <= 30; ++shift) factor *= 2;
    demand(factor < 1 << 16, "its input's scale is too large");
    return {finished(node, 0,
                     fmt::format("table_{}((i32({{0}}) * {} + {}) >> {})", name, static_cast<int32_t>(factor),
                                 (int64_t{1} << shift) / 2, shift),
                     {node[0]})};
}

Values reciprocal_root(const Node& node) {
    if (!node.is_quantised() || node[0].type == Type::I16) {
        return curve(node, "1.0 / sqrt({0})", [](float x) { return x <= 0 ? INFINITY : 1 / std::sqrt(x); });
    }
    const Multiplier scale(1.0 / (std::sqrt(node[0].scale()) * node.output().scale()));
    return {finished(node, 0,
                     fmt::format("fixed_rsqrt({}, {}, {})", centred_text(node, 0), scale.fraction, scale.exponent),
                     {node[0]})};
}

Values softmax(const Node& node) {
    Network& network = node.network;
    const auto beta = node.options.scalar<float>(0);
    const Operand& input = node[0];
    const size_t last = axis_among(-1, input.rank());
    if (!node.is_quantised()) {
        const Value scaled = beta == 1
                                 ? Value(input)
                                 : map(network, input.type, "{0} * {1}", {input, Value::of_number(beta, input.type)});
        return {along_last_axis(network, "softmax", scaled, last)};
    }
    const bool is_wide = input.type == Type::I16;
    const double steps = static_cast<double>(beta) * input.scale();
    const Multiplier scale(is_wide ? steps / (10.0 / 65535) : std::min<double>(steps * (1 << 26), INT32_MAX));
    std::vector<std::string> arguments = {network.array(input), std::to_string(scale.fraction),
                                          std::to_string(scale.exponent)};
    if (is_wide) {
        constexpr float kRange = 65535;
        const Function exponential = [](float x) { return std::exp(x); };
        const Function reciprocal = [](float x) { return 1 / (1 + x); };
        arguments.push_back(network.array(interpolation_table(exponential, 10 / kRange, INT16_MAX, 2 / kRange)));
        arguments.push_back(network.array(interpolation_table(reciprocal, 1 / kRange, INT16_MIN, 2 / kRange)));
        return {network.call("table_softmax", arguments, Type::I16, input.shape)};
    }
    const Type type = node.output().type;
    arguments.push_back(std::to_string(bits_of(type)));
    const Value shares = network.call("fixed_shares", arguments, Type::I32, input.shape);
    return {map(network, type, fmt::format("saturate({{0}} + i32(lowest({0})), {0})", name_of(type)), {shares})};
}

}  // namespace

void add_curves(Operators& operators) {
    const auto add = [&](const char* name, const char* formula, Function function) {
        operators[name] = [=](const Node& node) { return curve(node, formula, function); };
    };
    add("ELU", "elu({0}, 1.0)", [](float x) { return x < 0 ? std::expm1(x) : x; });
    add("EXP", "exp({0})", [](float x) { return std::exp(x); });
    add("LOG", "log({0})", [](float x) { return x <= 0 ? -INFINITY : std::log(x); });
    operators["GELU"] = [](const Node& node) {
        if (node.byte(0) == 0)
            return curve(node, "gelu({0})", [](float x) { return x / 2 * std::erfc(x * -0.70710678F); });
        return curve(node, "tanh_gelu({0})",
                     [](float x) { return x / 2 * (1 + std::tanh(0.79788456F * (x + 0.044715F * x * x * x))); });
    };
    operators["LOGISTIC"] = [](const Node& node) {
        return squashed(node, "sigmoid", [](float x) { return 1 / (1 + std::exp(-x)); });
    };
    operators["RSQRT"] = reciprocal_root;
    operators["SOFTMAX"] = softmax;
    operators["TANH"] = [](const Node& node) { return squashed(node, "tanh", [](float x) { return std::tanh(x); }); };
}

}  // namespace weft::nn::tflite
