#include "lsp/text.h"

#include <algorithm>

namespace weft::lsp {
namespace {

size_t characters_in(unsigned char byte) { return (byte & 0xC0U) == 0x80U ? 0 : 1; }
size_t utf16_units_in(unsigned char byte) { return byte >= 0xF0U ? 2 : characters_in(byte); }

/// Returns the whole characters at the start of `text` that make up at most `count` units.
std::string_view prefix(std::string_view text, size_t count, size_t (*units_in)(unsigned char)) {
    size_t bytes = 0;
    for (; bytes < text.size() && units_in(text[bytes]) <= count; ++bytes) count -= units_in(text[bytes]);
    return text.substr(0, bytes);
}

}  // namespace

Text::Text(std::string text) : text_(std::move(text)), line_starts_{0} {
    for (size_t at = 0; at < text_.size(); ++at) {
        if (text_[at] == '\n') line_starts_.push_back(at + 1);
    }
    for (size_t number = 0; number < line_starts_.size(); ++number) tokenise_line(line(number));
}

void Text::tokenise_line(std::string_view line) {
    while (!line.empty()) {
        try {
            const std::vector<syntax::Token> tokens = syntax::tokenise(line, 0);
            tokens_.insert(tokens_.end(), tokens.begin(), tokens.end() - 1);
            return;
        } catch (const Error& error) {
            line = prefix(line, error.location.column - 1, characters_in);
        }
    }
}

std::string_view Text::line(size_t number) const {
    const std::string_view rest = view().substr(number < line_starts_.size() ? line_starts_[number] : text_.size());
    return rest.substr(0, rest.find('\n'));
}

size_t Text::offset_of(Position position) const {
    const std::string_view before = prefix(line(position.line), position.character, utf16_units_in);
    return offset_of(before) + before.size();
}

size_t Text::offset_of(Location location) const {
    const std::string_view before = prefix(line(location.line - 1), location.column - 1, characters_in);
    return offset_of(before) + before.size();
}

Position Text::position_of(size_t offset) const {
    Position position{
        .line = static_cast<size_t>(std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin()) - 1};
    for (size_t at = line_starts_[position.line]; at < offset; ++at) position.character += utf16_units_in(text_[at]);
    return position;
}

Range Text::range_of(std::string_view part) const {
    return {position_of(offset_of(part)), position_of(offset_of(part) + part.size())};
}

Range Text::range_at(Location location) const {
    const size_t offset = offset_of(location);
    const size_t next = tokens_before(offset);
    if (next < tokens_.size() && offset_of(tokens_[next].text) == offset) return range_of(tokens_[next].text);
    const std::string_view rest = view().substr(offset);
    return range_of(prefix(rest, rest.starts_with('\n') ? 0 : 1, characters_in));
}

size_t Text::tokens_before(size_t offset) const {
    const auto start_of = [&](const syntax::Token& token) { return offset_of(token.text); };
    return std::ranges::lower_bound(tokens_, offset, {}, start_of) - tokens_.begin();
}

}  // namespace weft::lsp
