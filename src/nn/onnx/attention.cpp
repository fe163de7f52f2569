// The operators that later sets have for a transformer's layers.
#include <fmt/format.h>

#include <cmath>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

/// As [batch, head, place, feature], and in its computing type. With three axes, the heads lie side by side.
Value by_heads(const Node& node, size_t input, std::string_view heads) {
    Value value = widened(node.network, node[input]);
    if (value.rank() == 4) return value;
    demand(value.rank() == 3, "an operand has neither 3 axes nor 4");
    const Dims split = with_inferred_extent(value, {value.shape[0], value.shape[1], node.integer(heads), -1});
    return transpose(node.network, reshape(node.network, value, split), {0, 2, 1, 3});
}

/// Gives a result the form and the type of the first input.
Value like_first_input(const Node& node, Value value) {
    if (node[0].rank() == 3) {
        const Dims joined = {value.shape[0], value.shape[2], value.shape[1] * value.shape[3]};
        value = reshape(node.network, transpose(node.network, value, {0, 2, 1, 3}), joined);
    }
    return cast(node.network, value, node[0].type);
}

Value with_past(const Node& node, size_t input, size_t past) {
    Value fresh = by_heads(node, input, "kv_num_heads");
    return node.has(past) ? concatenate(node.network, {widened(node.network, node[past]), fresh}, 2) : fresh;
}

/// Each head of keys or values serves several heads of queries.
Value for_each_head(Network& network, const Value& value, const Dim& heads) {
    const Dim group = heads / value.shape[1];
    network.same(group * value.shape[1], heads);
    if (group == 1) return value;
    return remap(network, value, {value.shape[0], heads, value.shape[2], value.shape[3]}, [&](Dims index) {
        index[1] = index[1] / group;
        return index;
    });
}

/// Adds the mask, and makes -inf of the scores that a query may not see.
Value masked(const Node& node, Value scores) {
    constexpr size_t kMask = 3, kPastKeys = 4, kLengths = 6;
    Network& network = node.network;
    if (node.has(kMask)) {
        const bool is_bool = node[kMask].type == Type::Bool;
        const Value given = is_bool ? node[kMask] : cast(network, node[kMask], scores.type);
        Dims lacking(given.rank(), 0);
        lacking.at(given.rank() - 1) = scores.shape[3] - given.shape.back();
        const Value mask = pad(network, given, Dims(given.rank(), 0), lacking, "with",
                               Value::of_number(is_bool ? 0 : -INFINITY, given.type));
        scores = map(network, scores.type, is_bool ? "select({1}, {0}, -inf)" : "{0} + {1}", {scores, mask});
    }
    const int64_t left = node.integer("left_window_size", -1);
    const int64_t right = node.integer("is_causal", 0) != 0 ? 0 : node.integer("right_window_size", -1);
    if (left < 0 && right < 0 && !node.has(kLengths)) return scores;
    return network.stage(scores.type, scores.shape, [&](const Dims& index) {
        std::vector<std::string> conditions;
        Dim own = index[2] + (node.has(kPastKeys) ? node[kPastKeys].shape.at(2) : 0);
        if (node.has(kLengths)) {
            const Dim length = Dim::symbol(fmt::format("saturate({}, i32)", network.read(node[kLengths], {index[0]})));
            own = index[2] + length - scores.shape[2];
            conditions.push_back(fmt::format("{} < {}", index[3].text(), length.text()));
        }
        if (left >= 0) conditions.push_back(fmt::format("{} >= {}", index[3].text(), (own - left).text()));
        if (right >= 0) conditions.push_back(fmt::format("{} <= {}", index[3].text(), (own + right).text()));
        return fmt::format("select({}, {}, -inf)", fmt::join(conditions, " && "), network.read(scores, index));
    });
}

Values attention(const Node& node) {
    Network& network = node.network;
    const Value queries = by_heads(node, 0, "q_num_heads");
    const Value keys = with_past(node, 1, 4);
    const Value values = with_past(node, 2, 5);
    const Type type = queries.type;
    const Value turned = transpose(network, for_each_head(network, keys, queries.shape[1]), {0, 1, 3, 2});
    const Value scale = node.find("scale") != nullptr ? Value::of_number(node.real("scale", 1), type)
                                                      : map(network, type, "1.0 / sqrt({0})",
                                                            {cast(network, Value::of_integer(queries.shape[3]), type)});

    // The fourth output is one of these.
    Values steps = {map(network, type, "{0} * {1}", {multiply_matrices(network, queries, turned), scale})};
    const double cap = node.real("softcap", 0);
    steps.push_back(cap == 0 ? steps[0]
                             : map(network, type, "{1} * tanh({0} / {1})", {steps[0], Value::of_number(cap, type)}));
    steps.push_back(masked(node, steps[1]));
    steps.push_back(along_last_axis(network, "softmax", steps[2], 3));
    if (node.has(3) || node.has(6) || node.integer("left_window_size", -1) >= 0) {
        // A query that sees no key attends to none.
        const Value peaks = reduce(network, steps[2], {3}, true, type, "max");
        steps[3] = map(network, type, "select({1} == -inf, 0.0, {0})", {steps[3], peaks});
    }
    const Value mixed = multiply_matrices(network, steps[3], for_each_head(network, values, queries.shape[1]));
    return {like_first_input(node, mixed), cast(network, keys, node[1].type), cast(network, values, node[2].type),
            cast(network, steps.at(node.integer("qk_matmul_output_mode", 0)), node[0].type)};
}

Value rotated(const Node& node) {
    Network& network = node.network;
    const Value value = by_heads(node, 0, "num_heads");
    const auto table = [&](size_t input) {
        const Value wide = widened(network, node[input]);
        return node.has(3) ? gather(network, wide, node[3], axis_among(0, wide.rank())) : wide;
    };
    const Value cosines = table(1);
    const Value sines = table(2);
    const Dim turned =
        node.integer("rotary_embedding_dim", 0) == 0 ? value.shape[3] : node.integer("rotary_embedding_dim");
    const Dim half = turned / 2;
    const bool interleaves = node.integer("interleaved", 0) != 0;
    const Value result = network.stage(value.type, value.shape, [&](const Dims& at) {
        const Dim pair = (interleaves ? at[3] / 2 : at[3]) % half;
        const Dim side = (interleaves ? at[3] : at[3] / half) % 2;
        const std::string other =
            network.read(value, {at[0], at[1], at[2], interleaves ? pair * 2 + 1 - side : pair + half - side * half});
        const std::string cosine = network.read_broadcast(cosines, {at[0], at[2], pair});
        const std::string own = network.read(value, at);
        return fmt::format("select({0} < {1}, {2} * {3} + select({4} == 0, -{5}, {5}) * {6}, {2})", at[3].text(),
                           turned.text(), own, cosine, side.text(), other,
                           network.read_broadcast(sines, {at[0], at[2], pair}));
    });
    return like_first_input(node, result);
}

}  // namespace

void add_attention(Operators& operators) {
    operators["Attention"] = attention;
    operators["RotaryEmbedding"] = rotated;
}

}  // namespace weft::nn::onnx
