#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::tools {

/// An ELF object for a Cortex-M that holds a valid bundle in a section of code, where the runtime executes it. It
/// defines `symbol`, and `symbol`_bytes, a `uint32_t`. Each function has a local symbol, for debuggers and profilers.
std::string object_file(const std::vector<uint8_t>& bytes, const std::string& symbol);

}  // namespace weft::tools
