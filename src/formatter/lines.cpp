#include "formatter/lines.h"

#include <algorithm>

namespace weft::formatter {

size_t width_of(std::string_view text) {
    return std::ranges::count_if(text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; });
}

std::string join_lines(std::span<const Line> lines) {
    constexpr size_t kGap = 2;
    std::string text;
    while (!lines.empty()) {
        size_t count = 0;
        size_t column = 0;
        size_t longest_comment = 0;
        for (; count < lines.size() && !lines[count].comment.empty(); ++count) {
            const size_t shared_column = std::max(column, width_of(lines[count].code) + kGap);
            longest_comment = std::max(longest_comment, width_of(lines[count].comment));
            if (count > 0 && shared_column + longest_comment > kColumns) break;
            column = shared_column;
        }
        for (const Line& line : lines.first(count))
            text += line.code + std::string(column - width_of(line.code), ' ') + std::string(line.comment) + '\n';
        if (count == 0) text += lines[count++].code + '\n';
        lines = lines.subspan(count);
    }
    return text;
}

}  // namespace weft::formatter
