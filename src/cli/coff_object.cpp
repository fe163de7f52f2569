// The fields are those of Microsoft's PE Format specification.
#include <array>

#include "cli/object_writers.h"

namespace weft::tools {

std::string coff_object(const std::vector<uint8_t>& bytes, const std::string& symbol, bundle::Format architecture) {
    constexpr uint16_t kAmd64 = 0x8664, kArm64 = 0xAA64;
    constexpr uint32_t kCode = 0x20, kAlignedTo64 = 0x700000, kExecutable = 0x20000000, kReadable = 0x40000000;
    constexpr uint32_t kContentsOffset = 20 + 40;  // After the file's header and the section's.
    constexpr uint8_t kExternal = 2;
    const auto size = static_cast<uint32_t>(bytes.size());

    // The machine, the sections, a time, where the symbols lie and their count, no optional header and no flags.
    std::string file = packed(architecture == bundle::Format::X86_64 ? kAmd64 : kArm64, uint16_t{1}, uint32_t{0},
                              kContentsOffset + size, uint32_t{1}, uint16_t{0}, uint16_t{0});
    // The name, no address, the contents, no relocations or line numbers, and the flags.
    file += packed(std::array<char, 8>{".text"}, uint64_t{0}, size, kContentsOffset, std::array<uint32_t, 3>{},
                   kCode | kAlignedTo64 | kExecutable | kReadable);
    file.append(bytes.begin(), bytes.end());
    // A name at the start of the strings, for the start of section 1. It has no type: an incremental link would put
    // a jump in the place of a function.
    file += packed(uint32_t{0}, uint32_t{4}, uint32_t{0}, uint16_t{1}, uint16_t{0}, kExternal, uint8_t{0});
    return file + packed(static_cast<uint32_t>(4 + symbol.size() + 1)) + symbol + '\0';
}

}  // namespace weft::tools
