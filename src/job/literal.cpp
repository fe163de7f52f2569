#include "job/literal.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <string>

namespace weft::tools {
namespace {

/// A literal's sign, and the rest of it in lower case without its underscores.
struct Spelling {
    bool negative = false;
    std::string digits;
};

Spelling normalise(std::string_view text) {
    constexpr std::string_view kTypographicMinus = "\u2212";
    Spelling spelling{text.starts_with('-') || text.starts_with(kTypographicMinus)};
    if (text.starts_with('-') || text.starts_with('+')) {
        text.remove_prefix(1);
    } else if (spelling.negative) {
        text.remove_prefix(kTypographicMinus.size());
    }
    for (const char c : text) {
        if (c != '_') spelling.digits += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    return spelling;
}

std::errc read_all(std::string_view text, auto& value, auto... base) {
    if (text.starts_with('-')) return std::errc::invalid_argument;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
    return end == text.data() + text.size() ? failure : std::errc::invalid_argument;
}

Error misspelt(std::string_view text, Type type, std::string_view expected) {
    Error error{fmt::format("'{}' is no {}: expected {}", text, name_of(type), expected)};
    if (text.find(',') != std::string_view::npos) error.remedy = "write a decimal point, and no thousands separator";
    return error;
}

Result<Scalar> parse_integer(std::string_view text, Type type) {
    const auto [negative, digits] = normalise(text);
    const int base = digits.starts_with("0x") ? 16 : digits.starts_with("0b") ? 2 : 10;
    uint64_t magnitude = 0;
    const std::errc failure = read_all(std::string_view(digits).substr(base == 10 ? 0 : 2), magnitude, base);
    if (failure == std::errc::invalid_argument) return misspelt(text, type, "a whole number");
    const Scalar lowest = Scalar::lowest(type);
    const Scalar highest = Scalar::highest(type);
    if (failure != std::errc() || magnitude > (negative ? -lowest.bits : highest.bits)) {
        return Error{fmt::format("{} does not fit {}, which holds {} to {}", text, name_of(type), lowest.to_string(),
                                 highest.to_string())};
    }
    return Scalar::of_bits(type, negative ? -magnitude : magnitude);
}

Result<Scalar> parse_float(std::string_view text, Type type) {
    const auto [negative, digits] = normalise(text);
    double magnitude = 0;
    const std::errc failure = read_all(digits, magnitude);
    if (failure == std::errc::invalid_argument) return misspelt(text, type, "a number such as 0.5 or 1e-3");
    const Scalar value = Scalar::of_float(type, negative ? -magnitude : magnitude);
    if (failure != std::errc() || std::isinf(value.as_float()) != std::isinf(magnitude)) {
        return Error{fmt::format("{} does not fit {}", text, name_of(type))};
    }
    return value;
}

}  // namespace

Result<Scalar> parse_literal(std::string_view text, Type type) {
    const size_t first = text.find_first_not_of(" \t\r\n");
    if (first != std::string_view::npos) text = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
    if (is_integer(type)) return parse_integer(text, type);
    if (is_float(type)) return parse_float(text, type);
    const auto [negative, word] = normalise(text);
    if (!negative && (word == "true" || word == "1")) return Scalar::of_bool(true);
    if (!negative && (word == "false" || word == "0")) return Scalar::of_bool(false);
    return misspelt(text, type, "true or false");
}

}  // namespace weft::tools
