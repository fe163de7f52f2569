#include "support/sources.h"

#include <fmt/core.h>

#include <string_view>

namespace weft {
namespace {

constexpr size_t kShownBeforeCaret = 80;
constexpr size_t kShownInAll = 160;

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

/// Drops the first `count` characters.
std::string_view skip(std::string_view text, size_t count) {
    size_t at = 0;
    for (; at < text.size(); ++at) {
        if (starts_character(text[at]) && count-- == 0) break;
    }
    return text.substr(at);
}

std::string_view take(std::string_view text, size_t count) {
    return text.substr(0, text.size() - skip(text, count).size());
}

std::string_view line_of(std::string_view text, uint32_t line) {
    for (; line > 1; --line) {
        const size_t end = text.find('\n');
        text = end == std::string_view::npos ? std::string_view() : text.substr(end + 1);
    }
    return text.substr(0, text.find('\n'));
}

std::string excerpt(std::string_view line, size_t column) {
    const size_t hidden = column > kShownBeforeCaret ? column - kShownBeforeCaret : 0;
    const std::string_view shown = take(skip(line, hidden), kShownInAll);
    std::string indent;
    for (const char byte : take(shown, column - hidden)) {
        if (starts_character(byte)) indent += byte == '\t' ? '\t' : ' ';
    }
    return fmt::format("\n  {}\n  {}^", shown, indent);
}

}  // namespace

std::string Sources::where(Location location) const {
    return fmt::format("{}:{}:{}", files.at(location.file).path, location.line, location.column);
}

std::string Sources::describe(const Error& error) const {
    std::string text = error.message;
    if (const Location at = error.location) {
        text = fmt::format("{}: error: {}{}", where(at), text,
                           excerpt(line_of(files.at(at.file).text, at.line), at.column - 1));
    }
    if (!error.remedy.empty()) text += "\n  help: " + error.remedy;
    return text;
}

}  // namespace weft
