// The commands that only compile: build, import, check and emit.
#include <fmt/core.h>

#include <algorithm>

#include "bundler/bundler.h"
#include "bundler/options.h"
#include "cli/commands.h"
#include "cli/object_file.h"
#include "cli/typed_header.h"
#include "compiler/check/standard_library.h"
#include "compiler/outline.h"
#include "importer/importer.h"
#include "job/program_file.h"
#include "job/runtime.h"
#include "support/files.h"
#include "tune/listings.h"

namespace weft::tools {
namespace {

std::vector<std::string> inputs_of(const graph::Program& program, const Options& options) {
    std::vector<std::string> paths;
    for (const SourceFile& file : program.sources.files) {
        if (!file.path.starts_with(kBuiltInFolder)) paths.push_back(file.path);
    }
    if (!options.schedule_file.empty()) paths.push_back(options.schedule_file);
    return paths;
}

std::string make_rule(const std::string& output, const std::vector<std::string>& inputs) {
    const auto escaped = [](const std::string& path) {
        std::string text;
        for (const char c : path) text += std::string(c == '$' ? "$" : c == ' ' || c == '#' ? "\\" : "") + c;
        return text;
    };
    std::string rule = escaped(output) + ":";
    for (const std::string& input : inputs) rule += " " + escaped(input);
    return rule + "\n";
}

struct Product {
    std::string path;
    std::string bytes;
};

Status write_products(const std::vector<Product>& products, const std::vector<std::string>& inputs) {
    std::vector<PendingFile> files;
    for (const Product& product : products) {
        PendingFile file = WEFT_TRY(create_output(product.path, inputs, "build"));
        for (const PendingFile& earlier : files) {
            if (file.collides_with(earlier)) return Error{fmt::format("two outputs go to '{}'", product.path)};
        }
        WEFT_TRY(file.append(product.bytes));
        files.push_back(std::move(file));
    }
    return PendingFile::commit(files);
}

bool wants_object(const std::string& output, const CompileOptions& compiling) {
    const auto is_thumb = [](const Target& target) { return target.format == bundle::Format::Thumb; };
    return !output.ends_with(".wfb") && std::any_of(compiling.targets.begin(), compiling.targets.end(), is_thumb);
}

Result<Target> target_of_this_cpu() {
    const Instance instance = WEFT_TRY(create_instance());
    const Device device = WEFT_TRY(open_device(instance.get(), "cpu", 1));
    return target_for_device("cpu", info_of(device).features);
}

Result<Target> target_to_list(const Options& options) {
    const std::string& form = options.listing;
    const std::string_view implied = form == "asm"     ? "cpu"
                                     : form == "ptx"   ? "cuda"
                                     : form == "spirv" ? "vulkan"
                                     : form == "wgsl"  ? "webgpu"
                                                       : "";
    const std::string_view name = !options.targets.empty() ? options.targets : implied.empty() ? "cpu" : implied;
    const Target target = WEFT_TRY(name == "cpu" ? target_of_this_cpu() : WEFT_TRY(targets_named(name)).front());
    if (implied.empty() || target.name == implied || (form == "asm" && target.kind == TargetKind::Cpu)) return target;
    return Error{fmt::format("{} is what the target {} makes, not {}", form, implied, name)};
}

Status note_serial_work(const graph::Program& program, const graph::Entry& entry, const CompileOptions& compiling) {
    const Outline outline = WEFT_TRY(outline_entry(program, entry, compiling));
    for (const Outline::Dispatch& dispatch : outline.dispatches) {
        if (dispatch.why_serial.empty()) continue;
        const Outline::Stage& stage = outline.stages[dispatch.stored.back()];
        fmt::print(stderr, "{}: note: '{}' runs on one thread: {}\n", program.sources.where(stage.location), stage.name,
                   dispatch.why_serial);
    }
    return Ok{};
}

Result<std::string> make_listing(const graph::Program& program, const graph::Entry& entry,
                                 const CompileOptions& compiling, const Options& options) {
    const std::string& what = options.listing;
    if (what == "graph") return list_graph(program, entry, compiling, options.last_pass);
    if (what == "price") return list_prices(WEFT_TRY(outline_entry(program, entry, compiling)));
    if (what == "candidates") return list_candidates(program, entry, compiling);
    return list_entry(program, entry, compiling,
                      what == "schedule" ? Listing::Schedule
                      : what == "ir"     ? Listing::Ir
                                         : Listing::Code);
}

}  // namespace

Status build(const Options& options) {
    const graph::Program program = WEFT_TRY(with_instances(WEFT_TRY(read_source(options.file)), options));
    const std::vector<const graph::Entry*> entries = WEFT_TRY(entries_named(program, options.entry));
    CompileOptions compiling = WEFT_TRY(compile_options(options));
    compiling.targets = WEFT_TRY(parse_targets(options.targets.empty() ? "cpu" : options.targets));
    const BuiltBundle built = WEFT_TRY(build_bundle(program, entries, compiling, DiskCache::from_environment()));
    note_unused_schedule(program, entries, compiling);

    const std::vector<std::string> inputs = inputs_of(program, options);
    const std::string symbol =
        wants_object(options.output, compiling) ? identifier_for(options.output) + "_bundle" : "";
    std::vector<Product> products = {{options.output, symbol.empty()
                                                          ? std::string(built.bytes.begin(), built.bytes.end())
                                                          : object_file(built.bytes, symbol)}};
    if (!options.header.empty())
        products.push_back({options.header, WEFT_TRY(typed_header(built.bytes, options.header, symbol))});
    if (!options.depfile.empty()) products.push_back({options.depfile, make_rule(options.output, inputs)});
    WEFT_TRY(write_products(products, inputs));
    if (options.verbose) {
        fmt::print("{}: {} bytes; entries: {} compiled, {} from the cache\n", options.output, products[0].bytes.size(),
                   built.compiled, entries.size() - built.compiled);
    }
    return Ok{};
}

Status import_model(const Options& options) {
    importer::Options importing = {
        .vela_flags = options.vela_flags, .data_files = options.data_files, .entry = options.entry};
    for (size_t start = 0; start < options.targets.size(); start += importing.npus.back().size() + 1)
        importing.npus.push_back(options.targets.substr(start, options.targets.find_first_of(",\n", start) - start));
    const std::vector<uint8_t> bytes = WEFT_TRY(importer::import_model(options.file, importing));
    std::vector<Product> products = {{options.output, {bytes.begin(), bytes.end()}}};
    if (!options.header.empty()) products.push_back({options.header, WEFT_TRY(typed_header(bytes, options.header))});
    std::vector<std::string> inputs = options.data_files;
    inputs.push_back(options.file);
    return write_products(products, inputs);
}

Status check(const Options& options) {
    graph::Program program = WEFT_TRY(read_source(options.file));
    // It may be a file of functions and generics, to be imported.
    if (program.entries.empty() && options.entry.empty() && options.types.empty()) return Ok{};
    program = WEFT_TRY(with_instances(std::move(program), options));
    CompileOptions compiling = WEFT_TRY(compile_options(options));
    if (!options.targets.empty()) compiling.targets = WEFT_TRY(parse_targets(options.targets));
    const std::vector<const graph::Entry*> entries = WEFT_TRY(entries_named(program, options.entry));
    WEFT_TRY(build_bundle(program, entries, compiling, DiskCache::disabled()));
    if (!compiling.targets.empty()) return Ok{};
    for (const graph::Entry* entry : entries) WEFT_TRY(check_schedules(program, *entry, compiling));
    return Ok{};
}

Status emit(const Options& options) {
    const graph::Program program = WEFT_TRY(with_instances(WEFT_TRY(read_source(options.file)), options));
    const graph::Entry* entry = WEFT_TRY(entry_named(program, options.entry));
    CompileOptions compiling = WEFT_TRY(compile_options(options));
    for (const ShapeProfile& profile : compiling.profiles) WEFT_TRY(check_profile(profile, {entry}));
    compiling.targets = {WEFT_TRY(target_to_list(options))};
    if (options.listing != "graph" && !options.last_pass.empty()) return Error{"--after goes with 'weft emit graph'"};
    fmt::print("{}", WEFT_TRY(make_listing(program, *entry, compiling, options)));
    if (options.listing == "schedule") WEFT_TRY(note_serial_work(program, *entry, compiling));
    note_unused_schedule(program, {entry}, compiling);
    return Ok{};
}

}  // namespace weft::tools
