#include "cli/typescript_header.h"

#include <fmt/core.h>

#include <map>

#include "bundle/writer.h"
#include "bundler/options.h"
#include "compiler/scalar/type.h"

namespace weft::tools {
namespace {

/// Users' text as it may stand both in a string and in a comment.
std::string escaped(std::string_view text) {
    std::string result;
    for (const char c : text) {
        const auto byte = static_cast<uint8_t>(c);
        const bool is_special = byte < ' ' || c == '"' || c == '\\' || (c == '/' && result.ends_with('*'));
        result += is_special ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
    }
    return result;
}

std::string declare_parameter(const bundle::Parameter& parameter) {
    constexpr const char* kRoles[] = {"scalar", "input", "output", "inout"};
    const std::string_view type = name_of(static_cast<Type>(parameter.type));
    std::vector<std::string> extents;
    for (const bundle::Extent& extent : parameter.shape) extents.push_back(escaped(extent.text));
    const std::string shape = parameter.role == bundle::Role::Scalar ? "" : "[" + comma_separated(extents) + "]";
    return fmt::format("        /** `{0}{1}` */\n        \"{2}\": {{ role: \"{3}\"; type: \"{0}\" }};\n", type, shape,
                       escaped(parameter.name), kRoles[static_cast<int>(parameter.role)]);
}

}  // namespace

bool is_typescript(std::string_view path) {
    return path.ends_with(".ts") || path.ends_with(".mts") || path.ends_with(".cts");
}

Result<std::string> typescript_header(const std::vector<uint8_t>& bytes) {
    const bundle::Bundle bundle = WEFT_TRY(bundle::read(bytes));
    std::string text =
        "// Written by weft. Use it as in `await device.load<Entries>(url)`.\n"
        "export type Entries = {\n";
    std::map<std::string, std::string> generics;
    for (const bundle::Entry& entry : bundle.entries) {
        const std::string name = escaped(entry.name);
        text += fmt::format("    \"{}\": {{\n", name);
        for (const bundle::Parameter& parameter : entry.family.parameters) text += declare_parameter(parameter);
        text += "    };\n";
        // A generic's name runs whichever instance takes the arguments.
        if (!name.ends_with('>')) continue;
        std::string& instances = generics[name.substr(0, name.find('<'))];
        instances += fmt::format("{}Entries[\"{}\"]", instances.empty() ? "" : " | ", name);
    }
    for (const auto& [name, instances] : generics) text += fmt::format("    \"{}\": {};\n", name, instances);
    return text + "};\n";
}

}  // namespace weft::tools
