#include "compiler/targets/words.h"

#include <algorithm>
#include <charconv>

namespace weft {
namespace {

bool is_word_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$' ||
           (c & 0x80) != 0;
}

}  // namespace

std::vector<std::string_view> split_words(std::string_view text) {
    std::vector<std::string_view> words;
    const auto skip_past = [&](std::string_view end) {
        const size_t at = text.find(end, 2);
        text.remove_prefix(at == std::string_view::npos ? text.size() : at + end.size());
    };
    while (!text.empty()) {
        if (text.starts_with("//")) {
            skip_past("\n");
        } else if (text.starts_with("/*")) {
            skip_past("*/");
        } else {
            const size_t length =
                std::max<size_t>(std::find_if_not(text.begin(), text.end(), is_word_letter) - text.begin(), 1);
            if (static_cast<unsigned char>(text[0]) > ' ') words.push_back(text.substr(0, length));
            text.remove_prefix(length);
        }
    }
    return words;
}

size_t find_phrase(const std::vector<std::string_view>& words, const std::vector<std::string_view>& phrase,
                   size_t from) {
    const auto start = words.begin() + static_cast<std::ptrdiff_t>(std::min(from, words.size()));
    return std::search(start, words.end(), phrase.begin(), phrase.end()) - words.begin() + phrase.size();
}

unsigned leading_number(std::string_view word) {
    unsigned number = 0;
    std::from_chars(word.data(), word.data() + word.size(), number);
    return number;
}

}  // namespace weft
