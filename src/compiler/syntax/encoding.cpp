#include "compiler/syntax/encoding.h"

#include <bit>

namespace weft::syntax {
namespace {

/// The lowest code that takes 1, 2, 3 and 4 bytes.
constexpr char32_t kFirstOfLength[] = {0, 0x80, 0x800, 0x10000};

bool is_surrogate(char32_t code) { return code >= 0xD800 && code < 0xE000; }

void append_utf8(std::string& text, char32_t code) {
    unsigned more = 3;
    while (code < kFirstOfLength[more]) --more;
    const unsigned lead = more == 0 ? 0 : 0xFF80U >> more;
    text += static_cast<char>(lead | (code >> (6 * more)));
    while (more-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * more)) & 0x3FU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
    const auto unit = [&](size_t at) -> char32_t {
        if (at + 1 >= bytes.size()) return 0xD800;  // Half a unit is as malformed as half a pair.
        const auto byte = [&](bool second) { return static_cast<unsigned char>(bytes[second ? at + 1 : at]); };
        return (byte(!big_endian) * 256U) + byte(big_endian);
    };
    std::string text;
    for (size_t at = 0; at < bytes.size(); at += 2) {
        char32_t code = unit(at);
        if (code >> 10U == 0x36 && unit(at + 2) >> 10U == 0x37) {
            at += 2;
            code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
        }
        append_utf8(text, code);
    }
    return text;
}

std::string to_utf8(std::string_view bytes) {
    // With no byte-order mark, UTF-16 shows in the zero byte of the first character, which is ASCII.
    const bool paired = bytes.size() >= 2 && bytes.size() % 2 == 0;
    if (bytes.starts_with("\xFF\xFE") || (paired && bytes[0] != 0 && bytes[1] == 0)) return from_utf16(bytes, false);
    if (bytes.starts_with("\xFE\xFF") || (paired && bytes[0] == 0 && bytes[1] != 0)) return from_utf16(bytes, true);
    return std::string(bytes);
}

}  // namespace

std::string normalise_text(std::string_view bytes) {
    const std::string source = to_utf8(bytes);
    std::string text;
    for (size_t at = source.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < source.size(); ++at) {
        if (source[at] != '\r') {
            text += source[at];
        } else if (source[at + 1] != '\n') {
            text += '\n';
        }
    }
    return text;
}

std::optional<Character> first_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const auto length = static_cast<size_t>(std::countl_one(lead));
    if (length == 0) return Character{lead, 1};
    if (length == 1 || length > 4 || length > text.size()) return std::nullopt;
    char32_t code = lead & (0x7FU >> length);
    for (const char next : text.substr(1, length - 1)) {
        const auto byte = static_cast<unsigned char>(next);
        if (std::countl_one(byte) != 1) return std::nullopt;
        code = (code << 6U) | (byte & 0x3FU);
    }
    if (code < kFirstOfLength[length - 1] || code > 0x10FFFF || is_surrogate(code)) return std::nullopt;
    return Character{code, length};
}

}  // namespace weft::syntax
