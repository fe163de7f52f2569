#include "compiler/syntax/encoding.h"

#include <iconv.h>

#include "support/check.h"

namespace weft::syntax {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

const char* encoding_of(std::string_view bytes) {
    return bytes.starts_with("\xFF\xFE") ? "UTF-16LE" : bytes.starts_with("\xFE\xFF") ? "UTF-16BE" : "UTF-8";
}

std::string convert(std::string_view bytes, const char* from, const char* to) {
    iconv_t converter = iconv_open(to, from);
    WEFT_CHECK(reinterpret_cast<intptr_t>(converter) != -1);
    std::string text(2 * bytes.size(), 0);
    char* in = const_cast<char*>(bytes.data());
    char* out = text.data();
    size_t in_left = bytes.size();
    size_t out_left = text.size();
    for (; iconv(converter, &in, &in_left, &out, &out_left) == SIZE_MAX; --in_left, out_left -= 2) {
        *out++ = kInvalidMark;
        *out++ = *in++;
    }
    iconv_close(converter);
    text.resize(text.size() - out_left);
    return text;
}

}  // namespace

std::string normalise_text(std::string_view bytes) {
    const std::string source = convert(bytes, encoding_of(bytes), "UTF-8");
    std::string text;
    for (size_t at = source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; at < source.size(); ++at) {
        if (source[at] != '\r') {
            text += source[at];
        } else if (source[at + 1] != '\n') {
            text += '\n';
        }
    }
    return text;
}

std::string encode_like(std::string_view text, std::string_view original) {
    const std::string source = convert(original, encoding_of(original), "UTF-8");
    const size_t first_end = source.find_first_of("\r\n");
    const bool has_returns = first_end != std::string::npos && source.compare(first_end, 2, "\r\n") == 0;
    std::string encoded(source.starts_with(kByteOrderMark) ? kByteOrderMark : "");
    for (const char byte : text) {
        if (byte == '\n' && has_returns) encoded += '\r';
        encoded += byte;
    }
    return convert(encoded, "UTF-8", encoding_of(original));
}

}  // namespace weft::syntax
