#include "compiler/syntax/encoding.h"

#include <iconv.h>

#include "support/check.h"

namespace weft::syntax {
namespace {

std::string decode(std::string_view bytes) {
    iconv_t decoder =
        iconv_open("UTF-8", bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : "UTF-8");
    WEFT_CHECK(reinterpret_cast<intptr_t>(decoder) != -1);
    std::string text(2 * bytes.size(), 0);
    char* in = const_cast<char*>(bytes.data());
    char* out = text.data();
    size_t in_left = bytes.size();
    size_t out_left = text.size();
    for (; iconv(decoder, &in, &in_left, &out, &out_left) == SIZE_MAX; --in_left, out_left -= 2) {
        *out++ = kInvalidMark;
        *out++ = *in++;
    }
    iconv_close(decoder);
    text.resize(text.size() - out_left);
    return text;
}

}  // namespace

std::string normalise_text(std::string_view bytes) {
    const std::string source = decode(bytes);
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

}  // namespace weft::syntax
