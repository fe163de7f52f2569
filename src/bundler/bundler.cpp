#include "bundler/bundler.h"

#include <fmt/core.h>

#include "bundle/writer.h"
#include "bundler/cache_key.h"
#include "bundler/options.h"
#include "compiler/check/check.h"
#include "support/files.h"

namespace weft {
namespace {

std::string names_of_entries(const graph::Program& program) {
    std::vector<std::string> names;
    for (const graph::Entry& entry : program.entries) names.push_back(entry.name);
    return comma_separated(names);
}

/// A bundle of this entry alone, which is what the cache holds.
Result<BuiltBundle> build_entry(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                                const DiskCache& cache) {
    const Digest key = cache.enabled() ? cache_key(program, entry, options) : Digest{};
    if (auto found = cache.find(key)) return BuiltBundle{std::move(*found)};
    bundle::Bundle alone;
    alone.entries.push_back(WEFT_TRY(compile_entry(program, entry, options)));
    if (options.regions && has_regions(entry))
        alone.entries.push_back(WEFT_TRY(compile_region_entry(program, entry, options)));
    BuiltBundle built{WEFT_TRY(bundle::write(alone)), 1};
    cache.store(key, built.bytes);
    return built;
}

}  // namespace

Result<graph::Program> check_source(const std::string& path, const std::string& bytes) {
    return check_program(path, bytes, [](const std::string& imported) { return read_file(imported); });
}

Result<std::vector<const graph::Entry*>> entries_named(const graph::Program& program, std::string_view name) {
    const std::string& path = program.sources.files.front().path;
    if (program.entries.empty()) return Error{fmt::format("'{}' holds no pipeline or kernel", path)};
    std::vector<const graph::Entry*> entries;
    for (const graph::Entry& entry : program.entries) {
        if (name.empty() || entry.name == name) entries.push_back(&entry);
    }
    if (!entries.empty()) return entries;
    return Error{fmt::format("'{}' has no entry '{}'; it has: {}", path, name, names_of_entries(program))};
}

Result<const graph::Entry*> entry_named(const graph::Program& program, std::string_view name) {
    const std::vector<const graph::Entry*> entries = WEFT_TRY(entries_named(program, name));
    if (entries.size() == 1) return entries.front();
    return Error{fmt::format("'{}' has several entries; choose one with --entry: {}",
                             program.sources.files.front().path, names_of_entries(program))};
}

Result<BuiltBundle> build_bundle(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                                 const CompileOptions& options, const DiskCache& cache) {
    for (const ShapeProfile& profile : options.profiles) WEFT_TRY(check_profile(profile, entries));
    if (entries.size() == 1) return build_entry(program, *entries.front(), options, cache);
    bundle::Bundle joined;
    size_t compiled = 0;
    for (const graph::Entry* entry : entries) {
        const BuiltBundle built = WEFT_TRY(build_entry(program, *entry, options, cache));
        bundle::Bundle alone = WEFT_TRY(bundle::read(built.bytes));
        for (bundle::Entry& made : alone.entries) joined.entries.push_back(std::move(made));
        compiled += built.compiled;
    }
    return BuiltBundle{WEFT_TRY(bundle::write(joined)), compiled};
}

}  // namespace weft
