#include "nn/executorch/node.h"

#include <fmt/core.h>

namespace weft::nn::executorch {

using Kind = Node::Argument::Kind;

Value Node::operator[](size_t place) const {
    const Argument& argument = arguments.at(place);
    if (argument.kind == Kind::Tensor) return value_of(static_cast<importer::TensorId>(argument.items[0]));
    if (argument.kind == Kind::Integer) return Value::of_integer(argument.items[0]);
    demand(argument.kind == Kind::Real, fmt::format("its argument {} is no tensor or number", place));
    return Value::of_number(argument.reals[0], Type::F64);
}

Values Node::tensors(size_t place) const {
    demand(arguments.at(place).kind == Kind::Tensors, fmt::format("its argument {} is no list of tensors", place));
    Values values;
    for (const int64_t id : arguments[place].items) values.push_back(value_of(static_cast<importer::TensorId>(id)));
    return values;
}

std::vector<int64_t> Node::integers(size_t place) const {
    if (!has(place)) return {};
    demand(arguments[place].kind == Kind::Integer || arguments[place].kind == Kind::Integers,
           fmt::format("its argument {} does not hold integers", place));
    return arguments[place].items;
}

}  // namespace weft::nn::executorch
