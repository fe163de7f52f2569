// The layers that keep a state. Each returns its output, and then the new values of its states.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "nn/tflite/node.h"

namespace weft::nn::tflite {
namespace {

/// The inputs of an LSTM. Its weights and biases come in fours: for the input, forget, cell and output gates.
enum LstmInput : uint8_t {
    kInputWeights = 1,
    kStateWeights = 5,
    kPeepholes = 9,
    kBiases = 12,
    kProjection = 16,
    kHidden = 18,
    kCell,
    kNorms
};
constexpr size_t kGates = 4;
constexpr uint8_t kTanh = 4;

/// The four gates' constants, one after another.
Value stacked(const Node& node, size_t first) {
    const Operand& one = node[first];
    Tensor all = {one.type};
    for (const Dim& extent : one.shape) all.shape.push_back(extent.number().value_or(0));
    all.shape.at(0) *= kGates;
    std::string bytes;
    for (size_t gate = 0; gate < kGates; ++gate) {
        const Operand& part = node[first + gate];
        demand(part.stored && part.shape == one.shape && part.type == one.type && part.scales.size() <= 1,
               "its weights are not constants of one shape and one scale each");
        bytes += part.stored.value_or(SharedBytes()).text();
    }
    all.bytes = SharedBytes::of(std::move(bytes));
    return Value::of_tensor(all, one.name);
}

/// The fractions and the exponents that take each row of a product to 12 bits after the point.
Values gate_scales(const Node& node, size_t first, float operand_scale) {
    std::vector<Multiplier> factors;
    for (size_t gate = 0; gate < kGates; ++gate) {
        const auto rows = static_cast<size_t>(node[first].shape.at(0).number().value_or(0));
        factors.insert(factors.end(), rows, Multiplier(node[first + gate].scale() * operand_scale * 4096));
    }
    return tables_of(factors);
}

Values quantised_lstm(const Node& node, const Value& totals, const Values& results) {
    Network& network = node.network;
    const Operand& hidden = node.intermediates.at(kGates);
    const int cell_bits = -std::ilogb(node[kCell].scale());
    demand(node[0].type == Type::I8 && node[kCell].type == Type::I16 && cell_bits >= 9 && cell_bits <= 15,
           "Weft has it for floats, and for signed bytes with a cell of 16 bits");
    const Values in = gate_scales(node, kInputWeights, node[0].scale());
    const Values back = gate_scales(node, kStateWeights, node[kHidden].scale());
    const Value fed = map(network, Type::I16, "saturate(rescaled({0} + {1}, {2}, {3}), i16)",
                          {totals, stacked(node, kBiases), in[0], in[1]});
    std::vector<std::string> arguments;
    for (const Value& value :
         {fed, stacked(node, kStateWeights), back[0], back[1], Value(node[kHidden]), Value(node[kCell])})
        arguments.push_back(network.array(value));
    const float limit = std::min(node.options.scalar<float>(1) / node[kCell].scale(), float{INT16_MAX});
    const Multiplier to_hidden(static_cast<float>(std::ldexp(1.0, -30) / hidden.scale()));
    for (const int32_t number :
         {node[kHidden].zero_point, cell_bits, limit >= 1 ? static_cast<int32_t>(limit) : 1 << 15, to_hidden.fraction,
          to_hidden.exponent, hidden.zero_point})
        arguments.push_back(std::to_string(number));
    return network.call("fixed_lstm", arguments, results);
}

Values float_lstm(const Node& node, const Value& totals, const Values& results) {
    Network& network = node.network;
    demand(node[kInputWeights].type == Type::F32, "Weft lacks it for floats with quantised weights");
    const auto limit = node.options.scalar<float>(1);
    return network.call("clipped_lstm",
                        {network.array(map(network, Type::F32, "{0} + {1}", {totals, stacked(node, kBiases)})),
                         network.array(stacked(node, kStateWeights)), network.array(node[kHidden]),
                         network.array(node[kCell]), literal(Type::F32, limit > 0 ? limit : INFINITY)},
                        results);
}

/// Vela drops an operator's absent inputs, which moves those that follow them.
Node with_absent_inputs(Node node) {
    constexpr size_t kPresent = 1 + 3 * kGates + 2;
    if (node.inputs.size() != kPresent) return node;
    node.inputs.insert(node.inputs.begin() + kPeepholes, kBiases - kPeepholes, std::nullopt);
    node.inputs.insert(node.inputs.begin() + kProjection, kHidden - kProjection, std::nullopt);
    return node;
}

Values lstm(const Node& node) {
    Network& network = node.network;
    demand(node.has(kInputWeights) && !node.has(kPeepholes + 1) && !node.has(kProjection) && !node.has(kNorms + 1) &&
               node.byte(0) == kTanh,
           "Weft lacks its coupled gates, peepholes, projection, layer norm, and any activation but tanh");
    const auto by_steps = [&](const Value& value) {
        return node.byte(3) != 0 ? value : move_axis(network, value, 0, 1);
    };
    const bool is_quantised = node.is_quantised();
    const Value weights = stacked(node, kInputWeights);
    const Value totals =
        multiply_matrices(network, by_steps(is_quantised ? centred(network, node[0]) : Value(node[0])),
                          transpose(network, is_quantised ? cast(network, weights, Type::I32) : weights, {1, 0}));
    const Dims& state = node[kHidden].shape;
    Values results = {{node[0].type, {totals.shape.at(0), state.at(0), state.at(1)}},
                      {node[kHidden].type, state},
                      {node[kCell].type, state}};
    results = (is_quantised ? quantised_lstm : float_lstm)(node, totals, results);
    results[0] = by_steps(results[0]);
    return results;
}

/// Each filter remembers its latest few responses to the input, and weighs those.
Values svdf(const Node& node) {
    enum Input : uint8_t { kFeatureWeights = 1, kTimeWeights, kBias };
    Network& network = node.network;
    const bool is_quantised = node.is_quantised();
    const size_t last = node.inputs.size() - 1;  // Vela drops an absent bias.
    const Operand& state = node[last];
    const Dim batch = node[0].shape.at(0);
    const Dim filters = node[kTimeWeights].shape.at(0);
    const Dim length = node[kTimeWeights].shape.at(1);
    const int32_t rank = node.integer(0);
    demand(rank > 0 && filters % rank == 0, "its rank does not divide its filters");

    Value latest =
        multiply_matrices(network, factor(node, 0), transpose(network, factor(node, kFeatureWeights), {1, 0}));
    if (is_quantised) {
        const Multiplier scale(node[0].scale() * node[kFeatureWeights].scale() / state.scale());
        latest = map(network, state.type,
                     fmt::format("{0}(i32(saturate({1}, {0})) + {2})", name_of(state.type), scale.times("{0}"),
                                 state.zero_point),
                     {latest});
    }
    const Value older = slice(network, reshape(network, state, {batch, filters, length}), {0, 0, 1}, {1, 1, 1},
                              {batch, filters, length - 1});
    Operand memory = state;
    static_cast<Value&>(memory) = concatenate(network, {older, reshape(network, latest, {batch, filters, 1})}, 2);

    const Value terms = map(network, is_quantised ? Type::I32 : Type::F32, "{0} * {1}",
                            {is_quantised ? centred(network, memory) : Value(memory), factor(node, kTimeWeights)});
    const Value totals = reduce(network, reshape(network, terms, {batch, filters / rank, rank, length}), {2, 3}, false,
                                terms.type, "sum");
    const Values operands = {totals,
                             last > kBias && node.has(kBias) ? Value(node[kBias]) : Value::of_number(0, totals.type)};
    if (!is_quantised) return {finished(node, node.byte(1), "{0} + {1}", operands), memory};
    // TensorFlow Lite's integer kernel applies no activation.
    const Multiplier scale(state.scale() * node[kTimeWeights].scale() / node.output().scale());
    return {finished(node, 0, scale.times("{0} + {1}"), operands), memory};
}

}  // namespace

void add_recurrent(Operators& operators) {
    operators["SVDF"] = svdf;
    operators["UNIDIRECTIONAL_SEQUENCE_LSTM"] = [](const Node& node) { return lstm(with_absent_inputs(node)); };
}

}  // namespace weft::nn::tflite
