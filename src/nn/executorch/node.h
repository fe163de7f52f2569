// One call of an ExecuTorch kernel, as its translation sees it.
#pragma once

#include <functional>

#include "importer/model.h"
#include "nn/ops.h"

namespace weft::nn::executorch {

/// Arguments go by their places in the operator's schema. The methods throw `Error` for one of another kind.
struct Node {
    using Argument = importer::Kernel::Argument;

    Network& network;
    const std::vector<Argument>& arguments;
    FunctionRef<Value(importer::TensorId)> value_of;
    Values results;  ///< Their types and shapes, as declared.

    bool has(size_t place) const { return place < arguments.size() && arguments[place].kind != Argument::Kind::None; }
    /// A tensor, or a number as an `i64` or an `f64`.
    Value operator[](size_t place) const;
    Value as(size_t place, Type type) const { return cast(network, (*this)[place], type); }
    Values tensors(size_t place) const;
    /// Empty for an argument that is absent.
    std::vector<int64_t> integers(size_t place) const;
    int64_t integer(size_t place) const { return integers(place).at(0); }
    size_t axis(size_t place, const Value& of) const { return axis_among(integer(place), of.rank()); }
    const Value& result() const { return results.at(0); }
};

/// Each result is then cast and reshaped to what is declared.
using Operators = std::map<std::string, std::function<Values(const Node&)>, std::less<>>;

void add_arithmetic(Operators& operators);
void add_movement(Operators& operators);

}  // namespace weft::nn::executorch
