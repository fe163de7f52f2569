#include "nn/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace weft::nn {
namespace {

Known known_of(Scalar scalar) { return is_float(scalar.type) ? Known{0, scalar.as_float()} : Known{scalar.as_int()}; }

}  // namespace

void demand(bool condition, std::string_view otherwise) {
    if (!condition) throw Error{std::string(otherwise)};
}

size_t axis_among(int64_t axis, size_t rank) {
    const auto count = static_cast<int64_t>(rank);
    if (axis < -count || axis >= count) throw Error{fmt::format("there is no axis {} among {}", axis, rank)};
    return axis < 0 ? axis + count : axis;
}

Value Value::of_tensor(const Tensor& tensor, std::string name) {
    Value value{tensor.type, {tensor.shape.begin(), tensor.shape.end()}, std::move(name)};
    const auto is_extent = [](int64_t extent) { return extent >= 0 && extent <= INT32_MAX; };
    if (value.rank() > kMostAxes || !std::ranges::all_of(tensor.shape, is_extent))
        throw Error{fmt::format("'{}' has a shape that Weft cannot hold", value.name)};
    const int64_t count = product_of(value.shape).number().value_or(0);
    const size_t width = bytes_of(tensor.type);
    if (Dim(count) * bytes_of(tensor.type) != std::ssize(tensor.bytes.data))
        throw Error{
            fmt::format("'{}' is {}, but has {} bytes", value.name, value.describe(), tensor.bytes.data.size())};
    value.stored = tensor.bytes;
    if (count > kMostKnown) return value;
    value.known.emplace();
    for (int64_t i = 0; i < count; ++i) {
        uint64_t bits = 0;
        std::memcpy(&bits, tensor.bytes.data.data() + i * width, width);
        value.known->push_back(
            known_of(tensor.type == Type::Bool ? Scalar::of_bool(bits != 0) : Scalar::of_bits(tensor.type, bits)));
    }
    return value;
}

Value Value::of_integers(const Dims& items, Type type) {
    Value value{.type = type, .shape = {std::ssize(items)}, .known = std::vector<Known>()};
    for (const Dim& item : items) value.known->push_back({item});
    return value;
}

Value Value::of_integer(const Dim& item, Type type) { return {.type = type, .known = std::vector{Known{item}}}; }

Value Value::of_number(double number, Type type) {
    return {.type = type, .known = std::vector{known_of(Scalar::of_float(type, number))}};
}

Dims Value::dims(std::string_view what) const {
    if (!known) throw Error{fmt::format("{} must follow from the inputs' shapes, but depends on their data", what)};
    if (is_float(type)) throw Error{fmt::format("{} must be integers", what)};
    Dims items;
    for (const Known& item : *known) items.push_back(item.integer);
    return items;
}

std::vector<int64_t> Value::integers(std::string_view what) const {
    std::vector<int64_t> items;
    for (const Dim& item : dims(what)) {
        if (!item.number())
            throw Error{fmt::format("{} must be constant, but is {}", what, item.text()), {}, "fix that with --shape"};
        items.push_back(item.number().value_or(0));
    }
    return items;
}

std::vector<double> Value::reals(std::string_view what) const {
    if (!known) throw Error{fmt::format("{} must be constant", what)};
    std::vector<double> items;
    if (!is_float(type)) {
        for (const int64_t item : integers(what)) items.push_back(static_cast<double>(item));
        return items;
    }
    for (const Known& item : *known) items.push_back(item.real);
    return items;
}

std::optional<double> Value::uniform() const {
    const auto is_zero = [](uint8_t byte) { return byte == 0; };
    if (stored && !stored->data.empty() && std::ranges::all_of(stored->data, is_zero)) return 0;
    if (!known || known->empty() || std::ranges::count(*known, known->front()) != std::ssize(*known)) return {};
    const Known& item = known->front();
    return is_float(type) ? std::optional(item.real) : std::optional<double>(item.integer.number());
}

std::string Value::describe() const { return fmt::format("{}[{}]", name_of(type), text_of(shape)); }

std::string literal(Type type, const Known& item) {
    const auto number = item.integer.number();
    std::string text = item.integer.text();
    if (type == Type::Bool) return number ? (*number != 0 ? "true" : "false") : "(" + text + " != 0)";
    if (type == Type::U64 && number) text = std::to_string(static_cast<uint64_t>(*number));
    if (is_float(type)) {
        const auto narrow = static_cast<float>(item.real);
        text = fmt::format("{}", narrow);
        // The language reads a literal as an f64, and then rounds it.
        if (Scalar::of_float(type, std::strtod(text.c_str(), nullptr)) != Scalar::of_float(type, item.real))
            text = fmt::format("{}", item.real);
        if (std::isnan(item.real)) text = "nan";
        if (text.find_first_of(".ein") == std::string::npos) text += ".0";
    }
    return fmt::format("{}({})", name_of(type), text);
}

}  // namespace weft::nn
