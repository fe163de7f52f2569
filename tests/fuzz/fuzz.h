#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "support/check.h"

namespace weft::fuzz {

/// Each target defines it. A sanitizer's report, a failed check or any exception that escapes is a finding.
void try_input(std::string_view bytes);

}  // namespace weft::fuzz

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): libFuzzer's name, once in each program.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    weft::fuzz::try_input({reinterpret_cast<const char*>(data), size});
    return 0;
}
