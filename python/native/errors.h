#pragma once

#include <string>

#include "support/result.h"

namespace weft::python {

/// Raises `weft.NAME`, or else the built-in exception of that name. Needs the GIL.
[[noreturn]] void raise(const char* name, const std::string& message);

/// Sets the Python exception that stands for the C++ one being handled.
void set_current_error();

template <typename T>
T unwrap(Result<T> result, const char* exception_name) {
    if (result) return std::move(*result);
    const Error& error = result.error();
    raise(exception_name, error.remedy.empty() ? error.message : error.message + "\nhelp: " + error.remedy);
}

}  // namespace weft::python
