// The part of Arm's Tensor Operator Set Architecture 1.0 that Weft writes for Vela.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace weft::tosa {

// These two have the numbers of TOSA's schema.
enum class Element : uint8_t { I8 = 3, I16, I32, I48, Shape = 10 };
enum class Opcode : uint8_t {
    Conv2d = 3,
    DepthwiseConv2d = 5,
    MaxPool2d = 8,
    Clamp = 11,
    Add = 15,
    Maximum = 26,
    Minimum,
    Mul,
    Sub = 30,
    Table,
    Concat = 55,
    Pad,
    Reshape,
    Reverse,
    Slice,
    Tile,
    Transpose,
    Cast = 65,
    Rescale,
    Const,
    Identity,
    ConstShape = 75,
};

/// Values of the attributes that choose how NaNs and ties are treated.
constexpr uint32_t kPropagateNan = 1, kSingleRound = 1;

using TensorId = size_t;
using Numbers = std::vector<int64_t>;
using Shape = std::vector<int32_t>;

/// A field of an operator's attribute table. A string holds bytes.
using Field = std::variant<bool, uint32_t, std::vector<int32_t>, std::string>;

/// The result of one operator, or an input.
struct Tensor {
    Element type = Element::I32;
    Shape shape;
    std::optional<Opcode> opcode;
    std::vector<TensorId> operands;
    std::vector<Field> attributes;  ///< In the schema's order.
    Numbers values;                 ///< Of a constant.
};

int64_t count_of(const Shape& shape);
/// Little-endian, as TOSA stores elements.
std::string packed(Element type, const Numbers& values);

/// Tensors are only ever added. Those that no output needs are not written, so an attempt may be abandoned.
class Graph {
  public:
    const Tensor& operator[](TensorId id) const { return tensors_[id]; }
    TensorId add(Tensor tensor);

    TensorId constant(Element type, Shape shape, Numbers values);
    /// One number, with as many axes as it is to be broadcast over.
    TensorId scalar(Element type, int64_t value, size_t rank = 1) { return constant(type, Shape(rank, 1), {value}); }
    /// An operator whose result has the type of its first operand, and the shape to which its operands broadcast.
    TensorId elementwise(Opcode opcode, std::vector<TensorId> operands, std::vector<Field> attributes = {});

    TensorId reshape(TensorId id, const Shape& shape);
    /// Axis i of the result is `axes[i]`.
    TensorId transpose(TensorId id, const std::vector<int32_t>& axes);
    TensorId slice(TensorId id, size_t axis, int32_t first, int32_t count);
    TensorId concatenate(const std::vector<TensorId>& parts, size_t axis);
    TensorId pad(TensorId id, size_t axis, int32_t before, int32_t after, int64_t value);
    TensorId broadcast(TensorId id, const Shape& shape);

    /// Whether each tensor is needed for the outputs.
    std::vector<bool> needed_for(const std::vector<TensorId>& outputs) const;

  private:
    TensorId shape_operand(const Shape& numbers);

    std::vector<Tensor> tensors_;
};

/// The bytes of a .tosa file. Its inputs are the tensors without an operator that the outputs need, oldest first.
std::string serialise(const Graph& graph, const std::vector<TensorId>& outputs);

}  // namespace weft::tosa
