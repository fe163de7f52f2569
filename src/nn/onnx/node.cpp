#include "nn/onnx/node.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft::nn::onnx {

const Value& Node::operator[](size_t input) const {
    if (!has(input)) throw Error{fmt::format("it lacks input {}", input)};
    return inputs[input].value();
}

Value Node::input_or(size_t input, double number, Type type) const {
    return has(input) ? (*this)[input] : Value::of_number(number, type);
}

Values Node::all_inputs() const {
    Values all;
    while (all.size() < std::max<size_t>(inputs.size(), 1)) all.push_back((*this)[all.size()]);
    return all;
}

const Attribute* Node::find(std::string_view name) const {
    const auto found = attributes.find(name);
    return found == attributes.end() ? nullptr : &found->second;
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> otherwise) const {
    if (const Attribute* found = find(name)) return found->integer;
    if (!otherwise) throw Error{fmt::format("it lacks the attribute '{}'", name)};
    return *otherwise;
}

double Node::real(std::string_view name, double otherwise) const {
    const Attribute* found = find(name);
    return found != nullptr ? found->real : otherwise;
}

std::string Node::text(std::string_view name, std::string_view otherwise) const {
    const Attribute* found = find(name);
    return found != nullptr ? found->text : std::string(otherwise);
}

std::vector<int64_t> Node::integers(std::string_view name, std::vector<int64_t> otherwise) const {
    const Attribute* found = find(name);
    if (found != nullptr) return found->integers;
    return otherwise;
}

std::optional<Dims> Node::list(size_t input, std::string_view attribute) const {
    if (has(input)) return (*this)[input].dims(fmt::format("its '{}'", attribute));
    const Attribute* found = find(attribute);
    return found != nullptr ? std::optional(Dims(found->integers.begin(), found->integers.end())) : std::nullopt;
}

std::optional<std::vector<size_t>> Node::axes(size_t input, size_t rank) const {
    const auto given = list(input, "axes");
    if (!given) return std::nullopt;
    std::vector<size_t> found;
    for (const int64_t axis : Value::of_integers(*given).integers("its axes")) {
        demand(std::ranges::count(found, axis_among(axis, rank)) == 0, "it names an axis twice");
        found.push_back(axis_among(axis, rank));
    }
    return found;
}

Type type_numbered(int64_t code) {
    using enum Type;
    constexpr Type kTypes[] = {Index, F32, U8,  I8,  U16, I16,   I32,   I64, Index,
                               Bool,  F16, F64, U32, U64, Index, Index, BF16};
    if (code >= 0 && code < std::ssize(kTypes) && kTypes[code] != Index) return kTypes[code];
    throw Error{
        fmt::format("Weft lacks ONNX's element type {}: it has no strings, complex numbers or types under 8 bits, "
                    "nor floats of 8",
                    code)};
}

}  // namespace weft::nn::onnx
