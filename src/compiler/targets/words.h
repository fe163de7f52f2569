#pragma once

#include <string_view>
#include <vector>

namespace weft {

/// Splits PTX or WGSL into runs of letters, digits, `_` and `$`, and single other characters, without its comments.
/// Enough to find a foreign function's header; the device's own compiler judges the rest.
std::vector<std::string_view> split_words(std::string_view text);

/// The position just past the first `phrase` at or after `from`; past the end of `words` if there is none.
size_t find_phrase(const std::vector<std::string_view>& words, const std::vector<std::string_view>& phrase,
                   size_t from = 0);

/// The number that `word` starts with, or 0.
unsigned leading_number(std::string_view word);

}  // namespace weft
