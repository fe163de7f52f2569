#include "cli/program_file.h"

#include <fmt/core.h>

#include "bundler/bundler.h"
#include "support/files.h"

namespace weft::cli {

Result<ProgramFile> read_program(const std::string& path) {
    constexpr std::string_view kBundleMagic = "\x89WFB";
    const std::string bytes = WEFT_TRY(read_file(path));
    if (extension_of(path) == "wfb" || bytes.starts_with(kBundleMagic)) {
        return ProgramFile{.bundle = {bytes.begin(), bytes.end()}};
    }
    return ProgramFile{.source = WEFT_TRY(check_source(path, bytes))};
}

Result<graph::Program> read_source(const std::string& path) {
    ProgramFile file = WEFT_TRY(read_program(path));
    if (file.source) return std::move(*file.source);
    return Error{fmt::format("'{}' is a bundle, and this command takes source", path), {}, "try 'weft inspect'"};
}

Result<CompileOptions> compile_options(const Options& options) {
    CompileOptions compiling{
        .profiles = options.profiles, .strict_float = options.strict_float, .unchecked = options.unchecked};
    if (!options.schedule_file.empty()) compiling.schedule = WEFT_TRY(read_file(options.schedule_file));
    return compiling;
}

}  // namespace weft::cli
