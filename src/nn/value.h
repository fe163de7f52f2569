// A tensor of a model, while the model is translated.
#pragma once

#include "compiler/scalar/scalar.h"
#include "compiler/scalar/tensor.h"
#include "nn/dim.h"

namespace weft::nn {

constexpr size_t kMostAxes = 8;
/// Models work their sizes out in tensors far smaller than this.
constexpr int64_t kMostKnown = 256;

/// An element that does not depend on the inputs' data.
struct Known {
    Dim integer;  ///< For integers and bools.
    double real = 0;

    bool operator==(const Known&) const = default;
};

struct Quantised;

struct Value {
    Type type = Type::F32;
    Dims shape;
    /// The array or stage that holds it. For one that is `known` or `stored`: what to name it after, if it is needed.
    std::string name;
    bool has_shape = false;  ///< In the source. A stage has none until it is cut.
    std::optional<std::vector<Known>> known;
    std::optional<SharedBytes> stored;
    std::shared_ptr<const Quantised> quantised;  ///< What it was dequantised from.

    /// Throws `Error` if the tensor's bytes do not fit its shape.
    static Value of_tensor(const Tensor& tensor, std::string name);
    static Value of_integers(const Dims& items, Type type = Type::I64);
    static Value of_integer(const Dim& item, Type type = Type::I64);
    /// A scalar of any type.
    static Value of_number(double number, Type type);

    size_t rank() const { return shape.size(); }
    /// These throw `Error` unless it is known so far. `what` says what it is for.
    Dims dims(std::string_view what) const;
    std::vector<int64_t> integers(std::string_view what) const;
    std::vector<double> reals(std::string_view what) const;
    /// Its one value, if all its elements are the same known number.
    std::optional<double> uniform() const;
    /// "f32[batch, 3]".
    std::string describe() const;
};

/// Integers that stand for `scale * (integers - zero)`. Those two are scalars, or lie along `axis`.
struct Quantised {
    Value integers;
    Value scale;
    Value zero;
    size_t axis = 0;
};

using Values = std::vector<Value>;

/// As Weft source, with its type: "f32(0.5)".
std::string literal(Type type, const Known& item);
inline std::string literal(Type type, double number) {
    return literal(type, Value::of_number(number, type).known->front());
}

/// Counts a negative axis from the end, and throws `Error` for one outside.
size_t axis_among(int64_t axis, size_t rank);

/// Throws `Error`, unless the condition holds.
void demand(bool condition, std::string_view otherwise);

}  // namespace weft::nn
