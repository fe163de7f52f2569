#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>

#include "nn/ops.h"

namespace weft::nn {
namespace {

Dims shape_of_all(Network& network, const Values& operands) {
    std::vector<Dims> shapes;
    for (const Value& operand : operands) shapes.push_back(operand.shape);
    return network.broadcast(shapes);
}

/// Rounds or wraps a number to its type. Sizes that are not numbers fit the two types that models hold them in.
std::optional<Known> in_type(const Known& item, Type type) {
    if (is_float(type)) return Known{0, Scalar::of_float(type, item.real).as_float()};
    if (const auto number = item.integer.number()) return Known{Scalar::of_int(type, *number).as_int()};
    return type == Type::I64 || type == Type::I32 || type == Type::Bool ? std::optional(item) : std::nullopt;
}

}  // namespace

Value map(Network& network, Type type, const std::string& formula, const Values& operands) {
    return network.stage(type, shape_of_all(network, operands), [&](const Dims& index) {
        fmt::dynamic_format_arg_store<fmt::format_context> elements;
        for (const Value& operand : operands) elements.push_back(network.read_broadcast(operand, index));
        return fmt::vformat(formula, elements);
    });
}

Value map(Network& network, Type type, const std::string& formula, const Values& operands, Fold fold) {
    const Dims shape = shape_of_all(network, operands);
    const int64_t count = product_of(shape).number().value_or(INT64_MAX);
    // Folding is for sizes. It compares as i64 does, so it would be wrong for u64.
    const auto is_foldable = [](const Value& operand) { return operand.known && operand.type != Type::U64; };
    if (count > kMostKnown || !std::ranges::all_of(operands, is_foldable)) return map(network, type, formula, operands);
    Values whole;
    for (const Value& operand : operands) whole.push_back(expand(network, operand, shape));
    Value folded{.type = type, .shape = shape, .known = std::vector<Known>()};
    for (int64_t i = 0; i < count; ++i) {
        std::vector<Known> items;
        for (const Value& operand : whole) items.push_back(operand.known.value().at(i));
        std::optional<Known> item = fold(items);
        if (item) item = in_type(*item, type);
        if (!item) return map(network, type, formula, operands);
        folded.known->push_back(*item);
    }
    return folded;
}

Value cast(Network& network, const Value& value, Type type) {
    if (value.type == type) return value;
    const auto fold = [&](const std::vector<Known>& items) -> std::optional<Known> {
        const auto number = items[0].integer.number();
        if (!number && type == Type::Bool) return Known{1 - is_equal(items[0].integer, 0)};
        if (!number) return is_float(type) ? std::nullopt : std::optional(items[0]);
        const Scalar from[] = {is_float(value.type) ? Scalar::of_float(value.type, items[0].real)
                                                    : Scalar::of_int(value.type, *number)};
        const Scalar to = evaluate(Op::Cast, type, from);
        return is_float(type) ? Known{0, to.as_float()} : Known{to.as_int()};
    };
    const std::string formula = fmt::format("{}({{0}})", name_of(type));
    // Weights stay in their file, and are converted as they are read.
    constexpr int64_t kFewWeights = 8;
    const bool is_weights = value.stored && std::ssize(value.stored->data) > kFewWeights * bytes_of(value.type);
    return is_weights && is_float(type) ? map(network, type, formula, {value})
                                        : map(network, type, formula, {value}, fold);
}

}  // namespace weft::nn
