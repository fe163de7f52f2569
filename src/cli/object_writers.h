// A writer for each format of object_file.h.
#pragma once

#include "cli/object_file.h"

namespace weft::tools {

/// Also defines `symbol`_bytes, a `uint32_t`, and gives each function a local symbol, for debuggers and profilers.
std::string elf_object(const std::vector<uint8_t>& bytes, const std::string& symbol, bundle::Format architecture);
std::string coff_object(const std::vector<uint8_t>& bytes, const std::string& symbol, bundle::Format architecture);
std::string mach_o_object(const std::vector<uint8_t>& bytes, const std::string& symbol, const ObjectKind& kind);

/// The bytes of each field in turn, with no padding between them.
template <typename... Fields>
std::string packed(const Fields&... fields) {
    std::string bytes;
    (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
    return bytes;
}

/// Adds zeros up to a multiple of `alignment`, and returns the new length.
inline uint32_t pad(std::string& file, uint32_t alignment) {
    file.resize((file.size() + alignment - 1) / alignment * alignment);
    return static_cast<uint32_t>(file.size());
}

}  // namespace weft::tools
