#pragma once

#include <string>
#include <utility>

#include "support/result.h"

namespace weft {

/// Refuses the program, by throwing an `Error`. Only the front end does this, and `check_program` catches it.
[[noreturn]] inline void fail(Location location, std::string message, std::string remedy = {}) {
    throw Error{std::move(message), location, std::move(remedy)};
}

}  // namespace weft
