// One operator of a TensorFlow Lite graph, as its translation sees it.
#pragma once

#include <functional>

#include "importer/flat.h"
#include "nn/ops.h"

namespace weft::nn::tflite {

/// An element q stands for `scale * (q - zero_point)`.
struct Operand : Value {
    std::vector<float> scales;  ///< None, one, or one for each place on `axis`.
    int32_t zero_point = 0;
    size_t axis = 0;

    bool is_quantised() const { return !scales.empty() && !is_float(type); }
    float scale() const { return scales.at(0); }
};

/// Its methods throw `Error` for what a valid model would have, and this lacks.
struct Node {
    Network& network;
    std::vector<std::optional<Operand>> inputs;
    std::vector<Operand> outputs;  ///< As declared.
    importer::FlatTable options;
    std::vector<Operand> intermediates;

    bool has(size_t input) const { return input < inputs.size() && inputs[input]; }
    const Operand& operator[](size_t input) const;
    const Operand& output() const { return outputs.at(0); }
    /// Options go by the numbers of their fields.
    int32_t integer(int field) const { return options.scalar<int32_t>(field); }
    uint8_t byte(int field) const { return options.scalar<uint8_t>(field); }
    /// Whether it computes on quantised integers of 8 or 16 bits. Throws for wider ones.
    bool is_quantised() const;
    /// The shape that an input spells out. If only a run would know that, the one that the file gives the output.
    Dims shape_in(size_t input) const;
};

using Operators = std::map<std::string, std::function<Values(const Node&)>, std::less<>>;

void add_arithmetic(Operators& operators);
void add_curves(Operators& operators);
void add_layers(Operators& operators);
void add_movement(Operators& operators);
void add_recurrent(Operators& operators);

/// A factor as `fraction * 2^(exponent - 31)`.
struct Multiplier {
    int32_t fraction = 0;
    int32_t exponent = 0;

    explicit Multiplier(double factor);
    /// The Weft source that multiplies an `i32` by it.
    std::string times(const std::string& operand) const;
};

/// Their fractions, and their exponents.
Values tables_of(const std::vector<Multiplier>& factors);

/// For a formula: that operand's element, less its zero point.
std::string centred_text(const Node& node, size_t input);
/// The `i32`s less the zero point.
Value centred(Network& network, const Operand& operand);
/// The floats that it stands for.
Value dequantised(Network& network, const Operand& operand);
/// An operand of a product. Where only the weights are quantised, it is a product of floats.
Value factor(const Node& node, size_t input);
/// Makes the node's output of `formula`: adds the zero point if it is quantised, and applies a fused activation.
Value finished(const Node& node, uint8_t activation, const std::string& formula, const Values& operands);

}  // namespace weft::nn::tflite
