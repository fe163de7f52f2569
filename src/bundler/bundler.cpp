#include "bundler/bundler.h"

#include <fmt/core.h>

#include <algorithm>

#include "bundle/writer.h"
#include "bundler/cache_key.h"
#include "bundler/options.h"
#include "bundler/weights.h"
#include "compiler/check/check.h"
#include "compiler/check/standard_library.h"
#include "support/files.h"

namespace weft {
namespace {

std::string names_of_entries(const graph::Program& program) {
    std::vector<std::string> names;
    for (const graph::Entry& entry : program.entries) names.push_back(entry.name);
    for (const graph::Generic& generic : program.generics) {
        if (std::ranges::count(names, generic.name, graph::generic_name) == 0) names.push_back(generic.name);
    }
    return comma_separated(names);
}

Result<bundle::Bundle> compile_alone(const graph::Program& program, const graph::Entry& entry,
                                     const CompileOptions& options) {
    bundle::Bundle alone;
    alone.entries.push_back(WEFT_TRY(compile_entry(program, entry, options)));
    if (options.regions && has_regions(entry))
        alone.entries.push_back(WEFT_TRY(compile_region_entry(program, entry, options)));
    return alone;
}

/// Keeps the code of a bundle that was made from other text, and words its messages for this text.
Result<bundle::Bundle> reword(const std::vector<uint8_t>& bytes, const graph::Program& program,
                              const graph::Entry& entry, CompileOptions options) {
    options.targets.clear();
    bundle::Bundle families = WEFT_TRY(compile_alone(program, entry, options));
    bundle::Bundle alone = WEFT_TRY(bundle::read(bytes));
    for (size_t i = 0; i < alone.entries.size(); ++i)
        alone.entries[i].family = std::move(families.entries.at(i).family);
    return alone;
}

/// A bundle of this entry alone. The cache holds that, and then the key of the text that it quotes.
Result<BuiltBundle> build_entry(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                                const Digest& text, const DiskCache& cache) {
    const Digest key = cache.enabled() ? cache_key(program, entry, options) : Digest{};
    std::vector<uint8_t> found = cache.find(key).value_or(std::vector<uint8_t>());
    const bool is_hit = found.size() > text.size();
    if (is_hit) {
        const bool has_same_text = std::equal(text.rbegin(), text.rend(), found.rbegin());
        found.resize(found.size() - text.size());
        if (has_same_text) return BuiltBundle{{std::move(found)}};
    }
    const bundle::Bundle alone =
        WEFT_TRY(is_hit ? reword(found, program, entry, options) : compile_alone(program, entry, options));
    BuiltBundle built{{WEFT_TRY(bundle::write(alone))}, is_hit ? 0U : 1U};
    std::vector<uint8_t> stored = built.bytes;
    stored.insert(stored.end(), text.begin(), text.end());
    cache.store(key, stored);
    return built;
}

}  // namespace

Result<graph::Program> check_source(const std::string& path, const std::string& bytes) {
    graph::Program program =
        WEFT_TRY(check_program(path, bytes, [](const std::string& imported) { return read_small_file(imported); }));
    program.sources.weights = std::make_shared<WeightStore>();
    return program;
}

std::optional<Result<graph::Program>> check_standard_source(const std::string& path) {
    const auto text = standard_source(path);
    if (!text) return std::nullopt;
    return check_source(kBuiltInFolder + path, std::string(*text));
}

Result<std::vector<const graph::Entry*>> entries_named(const graph::Program& program, std::string_view name) {
    const std::string& path = program.sources.files.front().path;
    if (program.entries.empty() && program.generics.empty())
        return Error{fmt::format("'{}' holds no pipeline or kernel", path)};
    std::vector<const graph::Entry*> entries;
    for (const std::string_view wanted : name.empty() ? std::vector{name} : entry_names_in(name)) {
        const auto is_wanted = [&](const graph::Entry& entry) {
            return name.empty() || entry.name == wanted || graph::generic_name(entry.name) == wanted;
        };
        if (std::ranges::none_of(program.entries, is_wanted))
            return Error{fmt::format("'{}' has no entry '{}'; it has: {}", path, wanted, names_of_entries(program))};
        for (const graph::Entry& entry : program.entries) {
            if (is_wanted(entry) && std::ranges::count(entries, &entry) == 0) entries.push_back(&entry);
        }
    }
    return entries;
}

Result<const graph::Entry*> entry_named(const graph::Program& program, std::string_view name) {
    const bool is_open = name.empty() && program.entries.empty() && !program.generics.empty();
    const auto entries = is_open ? std::vector<const graph::Entry*>() : WEFT_TRY(entries_named(program, name));
    if (entries.size() == 1) return entries.front();
    return Error{fmt::format("'{}' has several entries; choose one with --entry: {}",
                             program.sources.files.front().path, names_of_entries(program))};
}

Result<BuiltBundle> build_bundle(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                                 const CompileOptions& options, const DiskCache& cache) {
    for (const ShapeProfile& profile : options.profiles) WEFT_TRY(check_profile(profile, entries));
    const Digest text = cache.enabled() ? sources_key(program.sources) : Digest{};
    const auto weights = program.sources.weights ? program.sources.weights : std::make_shared<WeightStore>();
    bool loads = false;
    for (const graph::Entry* entry : entries) {
        WEFT_TRY(weights->check(program.sources, *entry));
        loads = loads || std::ranges::any_of(entry->stages, [](const auto& stage) { return stage.stored.has_value(); });
    }
    if (entries.size() == 1 && !loads) return build_entry(program, *entries.front(), options, text, cache);
    bundle::Bundle joined;
    size_t compiled = 0;
    for (const graph::Entry* entry : entries) {
        const BuiltBundle built = WEFT_TRY(build_entry(program, *entry, options, text, cache));
        bundle::Bundle alone = WEFT_TRY(bundle::read(built.bytes));
        for (bundle::Entry& made : alone.entries) joined.entries.push_back(std::move(made));
        compiled += built.compiled;
    }
    SharedBytes linked = WEFT_TRY(weights->link(joined));
    return BuiltBundle{{WEFT_TRY(bundle::write(joined)), std::move(linked)}, compiled};
}

}  // namespace weft
