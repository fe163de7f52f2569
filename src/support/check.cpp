#include "support/check.h"

#include <fmt/core.h>

#include <stdexcept>

namespace weft {

void internal_error(const char* what, const char* file, int line) {
    throw std::logic_error(fmt::format("internal error at {}:{}: {}", file, line, what));
}

}  // namespace weft
