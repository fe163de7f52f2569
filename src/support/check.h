#pragma once

namespace weft {

/// Reports a broken invariant of Weft itself, by throwing `std::logic_error`. Never for a user's mistake.
[[noreturn]] void internal_error(const char* what, const char* file, int line);

}  // namespace weft

#define WEFT_CHECK(condition) ((condition) ? void() : ::weft::internal_error(#condition, __FILE_NAME__, __LINE__))
#define WEFT_UNREACHABLE(what) ::weft::internal_error(what, __FILE_NAME__, __LINE__)
