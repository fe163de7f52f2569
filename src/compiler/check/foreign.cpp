#include "compiler/check/foreign.h"

#include <fmt/core.h>

#include "compiler/syntax/encoding.h"
#include "compiler/syntax/fail.h"
#include "support/files.h"

namespace weft::check {
namespace {

bundle::Format format_of(const ast::Name& path) {
    const std::string extension = extension_of(path.text);
    if (extension == "ptx") return bundle::Format::Ptx;
    if (extension == "spv") return bundle::Format::SpirV;
    if (extension == "wgsl") return bundle::Format::Wgsl;
    fail(path.location, fmt::format("cannot tell what code \"{}\" holds", path.text),
         "end its name in .ptx, .spv or .wgsl");
}

}  // namespace

std::vector<graph::Foreign> load_foreign(Sources& sources, const ast::Routine& routine, FileReader read_file) {
    std::vector<graph::Foreign> loaded;
    for (const auto& [name, symbol] : routine.externs) {
        const bundle::Format format = format_of(name);
        for (const graph::Foreign& earlier : loaded) {
            if (earlier.format == format) fail(name.location, "this kernel already has code of that kind");
        }
        const std::string& home = sources.files[name.location.file].path;
        const std::string path =
            name.text.starts_with('/') ? name.text : home.substr(0, home.rfind('/') + 1) + name.text;
        const Result<std::string> bytes = read_file(path);
        if (!bytes) fail(name.location, bytes.error().message, "the path starts from the folder of this file");
        sources.files.push_back({path, *bytes});
        const bool is_text = format != bundle::Format::SpirV;
        loaded.push_back({format, is_text ? syntax::normalise_text(*bytes) : *bytes, symbol.text, name.location});
    }
    return loaded;
}

}  // namespace weft::check
