// One operator of an ONNX graph, as its translation sees it.
#pragma once

#include <functional>

#include "nn/onnx/schema.h"
#include "nn/ops.h"

namespace weft::nn::onnx {

struct Attribute : proto::Literals {
    std::optional<Value> tensor;
};

/// Its methods throw `Error` for what a valid model would have, and this lacks.
struct Node {
    Network& network;
    int64_t version = 0;  ///< Of the operator set.
    std::vector<std::optional<Value>> inputs;
    std::map<std::string, Attribute, std::less<>> attributes;
    std::vector<bool> wanted;  ///< For each output: whether anything uses it.

    bool has(size_t input) const { return input < inputs.size() && inputs[input]; }
    const Value& operator[](size_t input) const;
    Value input_or(size_t input, double number, Type type) const;
    Values all_inputs() const;
    bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }

    const Attribute* find(std::string_view name) const;
    int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
    double real(std::string_view name, double otherwise) const;
    std::string text(std::string_view name, std::string_view otherwise) const;
    std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> otherwise = {}) const;
    /// Later operator sets moved many attributes to inputs. Returns nothing if it has neither.
    std::optional<Dims> list(size_t input, std::string_view attribute) const;
    /// Likewise, for axes among `rank`.
    std::optional<std::vector<size_t>> axes(size_t input, size_t rank) const;
    /// The attribute "axis", among those of the first input.
    size_t axis(std::optional<int64_t> otherwise) const {
        return axis_among(integer("axis", otherwise), (*this)[0].rank());
    }
};

/// Throws `Error` for one that Weft lacks.
Type type_numbered(int64_t code);

/// What an operator gives: one value, or several.
struct Results : Values {
    Results(Value value) : Values{std::move(value)} {}     // NOLINT(google-explicit-constructor)
    Results(Values values) : Values(std::move(values)) {}  // NOLINT(google-explicit-constructor)
};

using Operators = std::map<std::string, std::function<Results(const Node&)>, std::less<>>;

void add_arithmetic(Operators& operators);
void add_movement(Operators& operators);
void add_reductions(Operators& operators);
void add_layers(Operators& operators);
void add_attention(Operators& operators);
void add_recurrent(Operators& operators);
void add_resizing(Operators& operators);
void add_quantised(Operators& operators);

/// How the filters slide over the value, by the node's attributes.
Windows windows_for(const Node& node, const Value& value, const Value& filters);
/// A convolution of these operands, with the node's attributes.
Value convolve_as(const Node& node, const Value& value, const Value& filters);

/// Where a node's first two inputs were dequantised from bytes that suit dot products, these multiply the bytes and
/// scale the totals. Otherwise they return nothing.
std::optional<Value> convolve_before_dequantising(const Node& node);
std::optional<Value> multiply_before_dequantising(const Node& node, bool transposes_right);

}  // namespace weft::nn::onnx
