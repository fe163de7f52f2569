#include "cli/object_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/object_writers.h"

namespace weft::tools {
namespace {

using bundle::Format;

/// A program's code must span less than 2 GiB.
constexpr size_t kMostBytes = size_t{1} << 30U;

Result<ObjectFormat> format_named(const std::string& name) {
    static const std::map<std::string, ObjectFormat> formats = {{"elf", ObjectFormat::Elf},
                                                                {"coff", ObjectFormat::Coff},
                                                                {"mach-o", ObjectFormat::MacOs},
                                                                {"mach-o:ios", ObjectFormat::Ios},
                                                                {"mach-o:ios-simulator", ObjectFormat::IosSimulator}};
    if (formats.contains(name)) return formats.at(name);
    return Error{fmt::format(
        "there is no object format '{}'; choose from elf, coff, mach-o, mach-o:ios and mach-o:ios-simulator", name)};
}

bool is_mach_o(ObjectFormat format) { return format != ObjectFormat::Elf && format != ObjectFormat::Coff; }

}  // namespace

Result<std::optional<ObjectKind>> object_kind(const std::string& name, const std::string& output,
                                              const std::vector<Target>& targets) {
    const auto has = [&](Format format) { return std::ranges::count(targets, format, &Target::format) != 0; };
    if (has(Format::Thumb) && (!name.empty() || !output.ends_with(".wfb"))) {
        if (!name.empty() && WEFT_TRY(format_named(name)) != ObjectFormat::Elf)
            return Error{"an object for a Cortex-M must be elf"};
        return std::optional(ObjectKind{ObjectFormat::Elf, {Format::Thumb}});
    }
    const std::string implied = output.ends_with(".o") ? "elf" : output.ends_with(".obj") ? "coff" : "";
    if (name.empty() && implied.empty()) return std::optional<ObjectKind>();

    ObjectKind kind = {WEFT_TRY(format_named(name.empty() ? implied : name))};
    for (const Format architecture : {Format::X86_64, Format::AArch64}) {
        if (has(architecture)) kind.architectures.push_back(architecture);
    }
    if (kind.architectures.empty())
        return Error{"an object file is for one processor", {}, "add cpu, cpu:x86-64 or cpu:aarch64 to --target"};
    if (kind.architectures.size() > 1 && !is_mach_o(kind.format))
        return Error{"only a Mach-O object can be for both x86-64 and AArch64", {}, "build an object for each"};
    return std::optional(kind);
}

Result<std::string> object_file(const std::vector<uint8_t>& bytes, const std::string& symbol, const ObjectKind& kind) {
    if (bytes.size() > kMostBytes)
        return Error{"an object file holds at most 1 GiB", {}, "give the weights a file of their own, with --weights"};
    if (is_mach_o(kind.format)) return mach_o_object(bytes, symbol, kind);
    return (kind.format == ObjectFormat::Elf ? elf_object : coff_object)(bytes, symbol, kind.architectures[0]);
}

}  // namespace weft::tools
