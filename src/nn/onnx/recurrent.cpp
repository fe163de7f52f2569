#include <fmt/core.h>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

enum Input : uint8_t { Steps, InputWeights, StateWeights, Biases, Lengths, FirstState, FirstCell, Peepholes };

/// What tells the three operators apart.
struct Layer {
    std::string pipeline;
    int64_t gates = 1;
    std::vector<std::string> activations;  ///< The usual ones, of one direction.
};

/// One direction of a layer, with the steps first whatever the node's layout.
class Direction {
  public:
    Direction(const Node& node, const Layer& layer, int64_t number, bool is_backwards)
        : node_(node), network_(node.network), layer_(layer), number_(number), is_backwards_(is_backwards) {
        steps_ = widened(network_, is_batch_first() ? move_axis(network_, node[Steps], 0, 1) : node[Steps]);
        demand(steps_.rank() == 3, "its input does not have 3 axes");
        const Dims batch = {steps_.shape[1]};
        lengths_ = node.has(Lengths) ? cast(network_, node[Lengths], Type::I32)
                                     : expand(network_, Value::of_integer(steps_.shape[0], Type::I32), batch);
        demand(lengths_.rank() == 1, "its lengths are not a vector");
    }

    /// Returns the result of each step, then the last state, then any last cell.
    Values run() {
        const Dim width = node_[StateWeights].shape.at(2);
        const Dim rows = width * layer_.gates;
        const Dims state = {steps_.shape[1], width};
        const Values biases = split(network_, own(Biases, {rows * 2}), 0, {rows, rows});
        const Value weights = transpose(network_, own(InputWeights, {rows, steps_.shape[2]}), {1, 0});
        const Value fed = map(network_, steps_.type, "{0} + {1}",
                              {multiply_matrices(network_, in_order(steps_), weights), biases[0]});
        std::vector<std::string> arguments;
        for (const Value& value : {fed, own(StateWeights, {rows, width}), biases[1], lengths_, own(FirstState, state)})
            arguments.push_back(network_.array(value));
        Values results = {{steps_.type, {steps_.shape[0], state[0], width}}, {steps_.type, state}};
        const bool rectifies = layer_.pipeline == "rnn" && activations() == std::vector<std::string>{"Relu"};
        demand(rectifies || activations() == layer_.activations, "Weft lacks its choice of activations");
        if (layer_.pipeline == "lstm") {
            arguments.push_back(network_.array(own(FirstCell, state)));
            arguments.push_back(network_.array(own(Peepholes, {width * 3})));
            results.push_back(results.back());
        } else {
            arguments.push_back(fmt::format("{}", rectifies || node_.integer("linear_before_reset", 0) != 0));
        }
        results = network_.call(layer_.pipeline, arguments, results);
        results[0] = in_order(results[0]);
        return results;
    }

  private:
    bool is_batch_first() const { return node_.integer("layout", 0) != 0; }

    std::vector<std::string> activations() const {
        const Attribute* given = node_.find("activations");
        std::vector<std::string> names = layer_.activations;
        for (size_t i = 0; given != nullptr && i < names.size(); ++i)
            names[i] = given->texts.at(static_cast<size_t>(number_) * names.size() + i);
        return names;
    }

    /// This direction's part of an input, or zeros if the node has none.
    Value own(Input input, const Dims& shape) {
        if (input >= Biases && !node_.has(input)) return expand(network_, Value::of_number(0, steps_.type), shape);
        const bool is_state = input == FirstState || input == FirstCell;
        const Value part =
            gather(network_, node_[input], Value::of_integer(number_), is_state && is_batch_first() ? 1 : 0);
        demand(part.rank() == shape.size(), "an input has the wrong number of axes");
        for (size_t i = 0; i < shape.size(); ++i) network_.same(part.shape[i], shape[i]);
        return cast(network_, part, steps_.type);
    }

    /// Turns a sequence into the order in which it is walked, or back.
    Value in_order(const Value& sequence) {
        if (!is_backwards_) return sequence;
        return network_.stage(sequence.type, sequence.shape, [&](Dims index) {
            index[0] = Dim::symbol(fmt::format("step_backwards({}, {}, {})", index[0].text(),
                                               network_.read(lengths_, {index[1]}), sequence.shape[0].text()));
            return network_.read(sequence, index);
        });
    }

    const Node& node_;
    Network& network_;
    const Layer& layer_;
    int64_t number_;
    bool is_backwards_;
    Value steps_, lengths_;
};

Values recurred(const Node& node, const Layer& layer) {
    demand(node.find("clip") == nullptr && node.integer("input_forget", 0) == 0,
           "Weft lacks its clipping and its coupled gates");
    const std::map<std::string, std::vector<bool>> ways = {
        {"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}};
    std::vector<Values> directions;
    for (const bool is_backwards : ways.at(node.text("direction", "forward")))
        directions.push_back(Direction(node, layer, std::ssize(directions), is_backwards).run());
    Values results;
    for (size_t i = 0; i < directions[0].size(); ++i) {
        // The directions lie along a new axis, just before the batch.
        const size_t axis = i == 0 ? 1 : 0;
        Values parts;
        for (const Values& direction : directions) {
            Dims shape = direction[i].shape;
            shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
            parts.push_back(reshape(node.network, direction[i], shape));
        }
        Value joined = concatenate(node.network, parts, axis);
        if (node.integer("layout", 0) != 0) joined = move_axis(node.network, joined, axis + 1, 0);
        results.push_back(cast(node.network, joined, node[Steps].type));
    }
    return results;
}

}  // namespace

void add_recurrent(Operators& operators) {
    operators["RNN"] = [](const Node& node) { return recurred(node, {"rnn", 1, {"Tanh"}}); };
    operators["GRU"] = [](const Node& node) { return recurred(node, {"gru", 3, {"Sigmoid", "Tanh"}}); };
    operators["LSTM"] = [](const Node& node) { return recurred(node, {"lstm", 4, {"Sigmoid", "Tanh", "Tanh"}}); };
}

}  // namespace weft::nn::onnx
