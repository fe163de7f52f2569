// The fields are those of <mach-o/loader.h>, <mach-o/nlist.h> and <mach-o/fat.h>.
#include <array>

#include "cli/object_writers.h"

namespace weft::tools {
namespace {

using Name = std::array<char, 16>;

constexpr uint32_t kAlignmentBits = 6;

struct Processor {
    uint32_t type, subtype;
};

Processor processor_of(bundle::Format architecture) {
    return architecture == bundle::Format::X86_64 ? Processor{0x01000007, 3} : Processor{0x0100000C, 0};
}

std::string command(uint32_t kind, const std::string& fields) {
    return packed(kind, static_cast<uint32_t>(8 + fields.size())) + fields;
}

/// The linker refuses an object of another platform. The versions are the first that every AArch64 variant has.
std::string build_version(ObjectFormat format) {
    constexpr uint32_t kBuildVersion = 0x32;
    const uint32_t platform = format == ObjectFormat::MacOs ? 1 : format == ObjectFormat::Ios ? 2 : 7;
    const uint32_t oldest = (format == ObjectFormat::MacOs ? 11U : 14U) << 16U;
    return command(kBuildVersion, packed(platform, oldest, uint32_t{0}, uint32_t{0}));
}

/// It has one symbol, so that no linker can take the bundle apart.
std::string thin_object(const std::vector<uint8_t>& bytes, const std::string& symbol, ObjectFormat format,
                        bundle::Format architecture) {
    constexpr uint32_t kMagic = 0xFEEDFACF, kObject = 1, kSegment = 0x19, kSymbols = 0x2, kSymbolRanges = 0xB;
    constexpr uint32_t kAnyAccess = 7, kInstructions = 0x80000400;
    constexpr uint8_t kPrivateExternalInSection = 0x1F;
    constexpr uint32_t kContentsOffset = 320;  // The header and the commands, rounded up.

    std::string contents(bytes.begin(), bytes.end());
    const uint64_t size = pad(contents, 8);
    std::string names = std::string(1, '\0') + '_' + symbol + '\0';
    const auto symbols_offset = static_cast<uint32_t>(kContentsOffset + size);
    const std::string symbols = packed(uint32_t{1}, kPrivateExternalInSection, uint8_t{1}, uint16_t{0}, uint64_t{0});

    const std::string section = packed(Name{"__text"}, Name{"__TEXT"}, uint64_t{0}, size, kContentsOffset,
                                       kAlignmentBits, uint64_t{0}, kInstructions, std::array<uint32_t, 3>{});
    const std::string segment = packed(Name{}, uint64_t{0}, size, uint64_t{kContentsOffset}, size, kAnyAccess,
                                       kAnyAccess, uint32_t{1}, uint32_t{0});
    const std::string commands =
        command(kSegment, segment + section) + build_version(format) +
        command(kSymbols, packed(symbols_offset, uint32_t{1}, static_cast<uint32_t>(symbols_offset + symbols.size()),
                                 pad(names, 8))) +
        command(kSymbolRanges, packed(std::array<uint32_t, 18>{0, 0, 0, 1, 1}));  // No local one, and one defined.

    std::string file = packed(kMagic, processor_of(architecture), kObject, uint32_t{4},
                              static_cast<uint32_t>(commands.size()), uint64_t{0}) +
                       commands;
    file.resize(kContentsOffset);
    return file + contents + symbols + names;
}

std::string big_endian(std::initializer_list<uint32_t> words) {
    std::string bytes;
    for (const uint32_t word : words) bytes += packed(__builtin_bswap32(word));
    return bytes;
}

}  // namespace

std::string mach_o_object(const std::vector<uint8_t>& bytes, const std::string& symbol, const ObjectKind& kind) {
    if (kind.architectures.size() == 1) return thin_object(bytes, symbol, kind.format, kind.architectures[0]);
    constexpr uint32_t kUniversalMagic = 0xCAFEBABE;
    std::string header = big_endian({kUniversalMagic, static_cast<uint32_t>(kind.architectures.size())});
    std::string file(size_t{1} << kAlignmentBits, '\0');
    for (const bundle::Format architecture : kind.architectures) {
        const std::string part = thin_object(bytes, symbol, kind.format, architecture);
        const auto [type, subtype] = processor_of(architecture);
        header += big_endian(
            {type, subtype, pad(file, 1U << kAlignmentBits), static_cast<uint32_t>(part.size()), kAlignmentBits});
        file += part;
    }
    return file.replace(0, header.size(), header);
}

}  // namespace weft::tools
