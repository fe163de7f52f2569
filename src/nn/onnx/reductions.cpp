// The operators that reduce, scan or sort along axes.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

struct Reduction {
    const char* name;
    const char* kind;
    const char* term = "{0}";
    const char* result = nullptr;  ///< Of the total, {0}, and the number of terms, {1}.
};

constexpr Reduction kReductions[] = {
    {"ReduceL1", "sum", "abs({0})"},
    {"ReduceL2", "sum", "{0} * {0}", "sqrt({0})"},
    {"ReduceLogSum", "sum", "{0}", "log({0})"},
    {"ReduceMax", "max"},
    {"ReduceMean", "sum", "{0}", "{0} / {1}"},
    {"ReduceMin", "min"},
    {"ReduceProd", "product"},
    {"ReduceSum", "sum"},
    {"ReduceSumSquare", "sum", "{0} * {0}"},
};
constexpr const Reduction& kMaximum = kReductions[3];
constexpr const Reduction& kMean = kReductions[4];

std::vector<size_t> axes_from(size_t first, const Value& value) {
    std::vector<size_t> axes(value.rank() - std::min(first, value.rank()));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

std::vector<size_t> reduced_axes(const Node& node) {
    std::vector<size_t> axes = node.axes(1, node[0].rank()).value_or(std::vector<size_t>());
    return axes.empty() && node.integer("noop_with_empty_axes", 0) == 0 ? axes_from(0, node[0]) : axes;
}

Value apply(const Node& node, const Reduction& reduction, const std::vector<size_t>& axes) {
    Network& network = node.network;
    const Value value = widened(network, node[0]);
    std::string_view kind = reduction.kind;
    const bool keeps_axes = node.integer("keepdims", 1) != 0;
    if (value.known && value.type == Type::I64 && value.rank() == 1 && axes.size() == 1 && kind == "product")
        return reshape(network, Value::of_integer(product_of(value.dims("sizes"))), Dims(keeps_axes ? 1 : 0, 1));
    if (value.type == Type::Bool) kind = kind == "max" ? "any" : "all";
    Value total = reduce(network, value, axes, keeps_axes, value.type, kind, reduction.term);
    if (reduction.result != nullptr) {
        Dim count = 1;
        for (const size_t axis : axes) count = count * value.shape[axis];
        const Type real = is_float(value.type) ? value.type : Type::F64;
        total = map(network, real, reduction.result,
                    {cast(network, total, real), cast(network, Value::of_integer(count), real)});
    }
    return cast(network, total, node[0].type);
}

Value log_sum_exp(const Node& node) {
    Network& network = node.network;
    const Value value = widened(network, node[0]);
    const std::vector<size_t> axes = reduced_axes(node);
    const Value largest = reduce(network, value, axes, true, value.type, "max");
    const Value peak = map(network, value.type, "select(is_inf({0}), 0.0, {0})", {largest});
    const Value weights = map(network, value.type, "exp({0} - {1})", {value, peak});
    const Value total = reduce(network, weights, axes, node.integer("keepdims", 1) != 0, value.type, "sum");
    return cast(network, map(network, value.type, "log({0}) + {1}", {total, reshape(network, peak, total.shape)}),
                node[0].type);
}

Value reversed(Network& network, const Value& value, size_t axis) {
    return remap(network, value, value.shape, [&](Dims index) {
        index[axis] = value.shape[axis] - 1 - index[axis];
        return index;
    });
}

Value place_of(const Node& node, std::string_view reduction) {
    const size_t axis = node.axis(0);
    const bool takes_last = node.integer("select_last_index", 0) != 0;
    const Value value = takes_last ? reversed(node.network, node[0], axis) : node[0];
    const Value place = reduce(node.network, value, {axis}, node.integer("keepdims", 1) != 0, Type::I64, reduction);
    return takes_last ? map(node.network, Type::I64, "{1} - {0}", {place, Value::of_integer(value.shape[axis] - 1)})
                      : place;
}

Value running_sum(const Node& node) {
    Network& network = node.network;
    const size_t axis = axis_among(node[1].integers("its axis").at(0), node[0].rank());
    const auto turned = [&](const Value& value) {
        return node.integer("reverse", 0) != 0 ? reversed(network, value, axis) : value;
    };
    network.import_file("std/array.weft");
    return turned(along_last_axis(network, node.integer("exclusive", 0) != 0 ? "running_sum_before" : "running_sum",
                                  turned(node[0]), axis));
}

Values top_k(const Node& node) {
    Network& network = node.network;
    const size_t axis = node.axis(-1);
    const size_t last = node[0].rank() - 1;
    const Dim count = node.has(1) ? node[1].dims("its count").at(0) : node.integer("k");
    const auto turned = [&](const Value& value) {
        return node.integer("largest", 1) != 0
                   ? value
                   : map(network, value.type, is_float(value.type) ? "-{0}" : "~{0}", {value});
    };
    const Value rows = move_axis(network, turned(node[0]), axis, last);
    Dims shape = rows.shape;
    shape.back() = count;
    network.import_file("std/array.weft");
    const Values found =
        network.call("top_k", {network.array(rows), count.text()}, {{rows.type, shape}, {Type::I32, shape}});
    return {move_axis(network, turned(found[0]), last, axis),
            move_axis(network, cast(network, found[1], Type::I64), last, axis)};
}

/// Spells "..." out as digits, the last axis that it stands for being 0.
std::string spelt_out(std::string letters, size_t rank) {
    const size_t at = letters.find("...");
    if (at == std::string::npos) return letters;
    demand(rank + 3 >= letters.size() && rank <= kMostAxes + letters.size() - 3,
           "its equation does not fit its operands");
    return letters.replace(at, 3, std::string("76543210").substr(kMostAxes - (rank + 3 - letters.size())));
}

Value einstein_sum(const Node& node) {
    Network& network = node.network;
    std::string equation = node.text("equation", "");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    Values operands = node.all_inputs();
    std::vector<std::string> subscripts;
    std::map<char, Dim> extents;
    std::string rest = equation.substr(0, arrow) + ",";
    for (Value& operand : operands) {
        operand = widened(network, operand);
        const std::string& letters = subscripts.emplace_back(spelt_out(rest.substr(0, rest.find(',')), operand.rank()));
        demand(letters.size() == operand.rank() && !rest.empty(), "its equation does not fit its operands");
        rest.erase(0, rest.find(',') + 1);
        for (size_t axis = 0; axis < letters.size(); ++axis) {
            Dim& extent = extents.try_emplace(letters[axis], 1).first->second;
            extent = network.broadcast({{extent}, {operand.shape[axis]}})[0];
        }
    }
    std::string dots;
    std::string single;
    const std::string all = fmt::to_string(fmt::join(subscripts, ""));
    for (const auto& [letter, extent] : extents) {
        if (letter >= '0' && letter <= '9') {
            dots.insert(dots.begin(), letter);
        } else if (std::ranges::count(all, letter) == 1) {
            single += letter;
        }
    }
    std::string kept = arrow == std::string::npos ? dots + single : equation.substr(arrow + 2);
    if (const size_t at = kept.find("..."); at != std::string::npos) kept.replace(at, 3, dots);
    Dims shape;
    for (const char letter : kept) shape.push_back(extents.at(letter));
    std::string summed;
    Dims lengths;
    for (const auto& [letter, extent] : extents) {
        if (kept.find(letter) == std::string::npos) summed += letter, lengths.push_back(extent);
    }
    demand(summed.size() <= 2 * kMostAxes, "it sums over too many axes");
    const Ranges ranges(lengths);
    const Value total = network.stage(operands[0].type, shape, [&](const Dims& index) {
        std::vector<std::string> factors;
        for (const std::string& letters : subscripts) {
            Dims place;
            for (const char letter : letters)
                place.push_back(kept.find(letter) < kept.size() ? index[kept.find(letter)]
                                                                : ranges.variables[summed.find(letter)]);
            factors.push_back(network.read_broadcast(operands[factors.size()], place));
        }
        return ranges.reduce("sum", fmt::to_string(fmt::join(factors, " * ")));
    });
    return cast(network, total, node[0].type);
}

}  // namespace

void add_reductions(Operators& operators) {
    for (const Reduction& reduction : kReductions)
        operators[reduction.name] = [&](const Node& node) { return apply(node, reduction, reduced_axes(node)); };
    operators["GlobalAveragePool"] = [](const Node& node) { return apply(node, kMean, axes_from(2, node[0])); };
    operators["GlobalMaxPool"] = [](const Node& node) { return apply(node, kMaximum, axes_from(2, node[0])); };
    operators["ArgMax"] = [](const Node& node) { return place_of(node, "argmax"); };
    operators["ArgMin"] = [](const Node& node) { return place_of(node, "argmin"); };
    operators["CumSum"] = running_sum;
    operators["Einsum"] = einstein_sum;
    operators["ReduceLogSumExp"] = log_sum_exp;
    operators["TopK"] = top_k;
}

}  // namespace weft::nn::onnx
