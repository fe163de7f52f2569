#pragma once

#include <exception>
#include <utility>

#include "support/result.h"

namespace weft::interpreter {

/// Ends a run from any depth, so that the inner loops test no status. The functions of interpreter.h catch it.
struct Fault : std::exception {
    explicit Fault(std::string message, Location location = {}, std::string remedy = "")
        : error{std::move(message), location, std::move(remedy)} {}

    Error error;
};

}  // namespace weft::interpreter
