#include "job/program_file.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "bundler/bundler.h"
#include "bundler/instances.h"
#include "job/model_file.h"
#include "support/files.h"

namespace weft::tools {

bool same_file(const std::string& a, const std::string& b) {
    struct stat first{};
    struct stat second{};
    return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

Result<ProgramFile> read_program(const std::string& path, bool strict_float) {
    constexpr std::string_view kBundleMagic = "\x89WFB";
    if (auto library = access(path.c_str(), F_OK) == 0 ? std::nullopt : check_standard_source(path))
        return ProgramFile{.source = WEFT_TRY(std::move(*library))};
    if (nn::is_model(path)) return ProgramFile{.source = WEFT_TRY(read_model(path, strict_float))};
    // A bundle's weights stay in its file. Only a pipe has to be read whole.
    if (const Result<SharedBytes> mapped = map_file(path); mapped && mapped->text().starts_with(kBundleMagic))
        return ProgramFile{.bundle = WEFT_TRY(split_bundle(*mapped, path))};
    std::string bytes = WEFT_TRY(read_small_file(path, kBundleMagic));
    if (extension_of(path) == "wfb" || bytes.starts_with(kBundleMagic))
        return ProgramFile{.bundle = WEFT_TRY(split_bundle(SharedBytes::of(std::move(bytes)), path))};
    return ProgramFile{.source = WEFT_TRY(check_source(path, bytes))};
}

Result<graph::Program> read_source(const std::string& path, bool strict_float) {
    ProgramFile file = WEFT_TRY(read_program(path, strict_float));
    if (file.source) return std::move(*file.source);
    return not_source(path);
}

Result<graph::Program> with_instances(graph::Program program, const Options& options) {
    const std::vector<std::string> instances = WEFT_TRY(instances_listed(program, options.entry, options.types));
    return instantiate(std::move(program), instances);
}

Error not_source(const std::string& path) {
    return {fmt::format("'{}' is a bundle, and this command takes source", path), {}, "try 'weft inspect'"};
}

Result<PendingFile> create_output(const std::string& path, const std::vector<std::string>& inputs,
                                  std::string_view work) {
    for (const std::string& input : inputs) {
        if (same_file(path, input)) return Error{fmt::format("'{}' is a source of this {}", input, work)};
    }
    return PendingFile::create(path);
}

Result<CompileOptions> compile_options(const Options& options) {
    CompileOptions compiling{.profiles = options.profiles,
                             .compact = options.compact,
                             .strict_float = options.strict_float,
                             .unchecked = options.unchecked,
                             .regions = options.regions};
    if (options.schedule_file.empty()) return compiling;
    compiling.schedule = WEFT_TRY(read_small_file(options.schedule_file));
    compiling.schedule_path = options.schedule_file;
    return compiling;
}

void note_unused_schedule(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                          const CompileOptions& compiling) {
    const auto uses_it = [&](const graph::Entry* entry) { return uses_schedule_file(program, *entry, compiling); };
    if (compiling.schedule.empty() || std::any_of(entries.begin(), entries.end(), uses_it)) return;
    fmt::print(stderr, "note: '{}' has no schedule for this entry, target and shape, so it is not used\n",
               compiling.schedule_path);
}

}  // namespace weft::tools
