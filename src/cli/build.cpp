// The commands that only compile: build, import, check and emit.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "bundler/bundler.h"
#include "bundler/options.h"
#include "bundler/weights.h"
#include "cli/commands.h"
#include "cli/object_file.h"
#include "cli/typed_header.h"
#include "cli/typescript_header.h"
#include "compiler/check/for_gradient.h"
#include "compiler/check/standard_library.h"
#include "compiler/gradient/gradient.h"
#include "compiler/outline.h"
#include "job/model_file.h"
#include "job/npu_model.h"
#include "job/npu_pipeline.h"
#include "job/program_file.h"
#include "job/runtime.h"
#include "job/timing.h"
#include "support/files.h"
#include "tune/listings.h"

namespace weft::tools {
namespace {

std::vector<std::string> inputs_of(const graph::Program& program, const Options& options) {
    std::vector<std::string> paths;
    for (const SourceFile& file : program.sources.files) {
        const bool is_derived = file.path.find(kDerivedMark) != std::string::npos;
        if (!file.path.starts_with(kBuiltInFolder) && !is_derived && !nn::is_model(options.file))
            paths.push_back(file.path);
    }
    for (const std::string& path : program.sources.weights->paths()) paths.push_back(path);
    if (!options.schedule_file.empty()) paths.push_back(options.schedule_file);
    if (!options.operators_file.empty()) paths.push_back(options.operators_file);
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
    std::vector<SharedBytes> pieces;
};

Product product_of(std::string path, std::string bytes) {
    return {std::move(path), {SharedBytes::of(std::move(bytes))}};
}

Result<Product> header_of(const std::vector<uint8_t>& bundle, const std::string& path, const std::string& symbol = "") {
    return product_of(path,
                      WEFT_TRY(is_typescript(path) ? typescript_header(bundle) : typed_header(bundle, path, symbol)));
}

Status write_products(const std::vector<Product>& products, const std::vector<std::string>& inputs) {
    std::vector<PendingFile> files;
    for (const Product& product : products) {
        PendingFile file = WEFT_TRY(create_output(product.path, inputs, "build"));
        for (const PendingFile& earlier : files) {
            if (file.collides_with(earlier)) return Error{fmt::format("two outputs go to '{}'", product.path)};
        }
        for (const SharedBytes& piece : product.pieces) WEFT_TRY(file.append(piece.text()));
        files.push_back(std::move(file));
    }
    return PendingFile::commit(files);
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

/// Says how far a build has come, once it has taken long enough for someone to wonder.
auto report_progress(const std::string& path) {
    return [path, stopwatch = Stopwatch()](size_t ready, size_t all) {
        constexpr double kPatienceMs = 2000;
        if (stopwatch.milliseconds() > kPatienceMs)
            fmt::print(stderr, "{}: compiled {} of {} variants\n", path, ready, all);
    };
}

/// `products` are further files to write, with the bundle or not at all. None may replace one of the `inputs`.
Status write_bundle(BuiltBundle built, size_t entry_count, const std::vector<Target>& targets,
                    const std::vector<std::string>& inputs, const Options& options, std::vector<Product> products) {
    if (!options.weights_file.empty()) {
        if (built.weights.data.empty()) return Error{fmt::format("'{}' has no weights for --weights", options.file)};
        built.bytes = WEFT_TRY(with_weights_file(built.bytes, std::filesystem::path(options.weights_file).filename()));
        products.push_back({options.weights_file, {std::exchange(built.weights, {})}});
    }

    const std::optional<ObjectKind> object = WEFT_TRY(object_kind(options.object, options.output, targets));
    const std::string symbol = object ? identifier_for(options.output) + "_bundle" : "";
    products.push_back(object ? product_of(options.output, WEFT_TRY(object_file(built.whole(), symbol, *object)))
                              : Product{options.output, built.pieces()});
    size_t bytes = 0;
    for (const SharedBytes& piece : products.back().pieces) bytes += piece.data.size();
    if (!options.header.empty()) products.push_back(WEFT_TRY(header_of(built.whole(), options.header, symbol)));
    if (!options.depfile.empty()) products.push_back(product_of(options.depfile, make_rule(options.output, inputs)));
    WEFT_TRY(write_products(products, inputs));
    if (options.verbose) {
        fmt::print("{}: {} bytes; entries: {} compiled, {} from the cache\n", options.output, bytes, built.compiled,
                   entry_count - built.compiled);
    }
    return Ok{};
}

Status build_program(const graph::Program& program, const Options& options, std::vector<Product> products) {
    const std::vector<const graph::Entry*> entries = WEFT_TRY(entries_named(program, options.entry));
    CompileOptions compiling = WEFT_TRY(compile_options(options));
    std::vector<std::string_view> npu_names;
    std::vector<std::string> other_names;
    for (const std::string_view name : items_of(options.targets.empty() ? std::string_view("cpu") : options.targets)) {
        if (is_npu_target(name)) npu_names.push_back(name);
        if (!is_npu_target(name)) other_names.emplace_back(name);
    }
    const std::vector<NpuTarget> npus = WEFT_TRY(parse_npu_targets(npu_names));
    if (npus.empty() && !options.vela_flags.empty()) return Error{"--vela is for an Ethos-U"};
    if (!other_names.empty()) compiling.targets = WEFT_TRY(parse_targets(comma_separated(other_names)));
    std::vector<Target> processors = named_cpus(npus);
    processors.insert(processors.end(), compiling.targets.begin(), compiling.targets.end());
    WEFT_TRY(object_kind(options.object, options.output, processors));  // Before the long part.
    if (nn::is_model(options.file)) compiling.progress = report_progress(options.file);
    BuiltBundle built =
        npus.empty() ? WEFT_TRY(build_bundle(program, entries, compiling, DiskCache::from_environment()))
                     : BuiltBundle(WEFT_TRY(build_npu_bundle(program, entries, compiling, npus, options.vela_flags)));
    note_unused_schedule(program, entries, compiling);
    return write_bundle(std::move(built), entries.size(), processors, inputs_of(program, options), options,
                        std::move(products));
}

Status import_as_source(Options options) {
    if (!options.vela_flags.empty() || !options.data_files.empty())
        return Error{"--vela and --data are for an Ethos-U"};
    if (options.profiles.size() > 1) return Error{"a model takes one --shape"};
    // A model often lies beside a safetensors file of the same stem, which must not be lost.
    const std::filesystem::path weights = options.source_file + ".safetensors";
    nn::ModelOptions importing = WEFT_TRY(model_options(options));
    if (!options.entry.empty()) importing.entry = std::exchange(options.entry, "");
    if (!options.source_file.empty()) importing.weights_file = weights.filename();
    if (!options.profiles.empty()) importing.shapes = options.profiles[0];
    const nn::Translation translation =
        WEFT_TRY(nn::translate_model(WEFT_TRY(map_file(options.file)), options.file, importing));
    for (ShapeProfile& profile : options.profiles)
        std::erase_if(profile, [](const ShapeLimit& limit) { return limit.low == limit.high; });
    std::erase_if(options.profiles, [](const ShapeProfile& profile) { return profile.empty(); });

    std::vector<Product> products;
    if (!options.source_file.empty()) {
        products.push_back(product_of(options.source_file, translation.source));
        if (!translation.weights.empty()) products.push_back(product_of(weights, safetensors_of(translation.weights)));
    }
    if (options.output.empty()) {
        std::vector<std::string> inputs = translation.files;
        inputs.push_back(options.operators_file);
        return write_products(products, inputs);
    }
    const graph::Program program = WEFT_TRY(check_translation(options.file, translation, importing));
    // A batch of one is the commonest call, and the farthest from what code for any shape expects.
    const std::vector<graph::Dimension>& open = program.entries[0].dimensions;
    if (options.profiles.empty() && !open.empty() && open[0].axis == 0) options.profiles = {{{open[0].name, 1, 1}}};
    return build_program(program, options, std::move(products));
}

Status import_for_npu(const Options& options) {
    if (extension_of(options.file) == "onnx") return Error{"an Ethos-U takes a .tflite or a .pte, not an ONNX model"};
    if (!options.source_file.empty() || !options.profiles.empty())
        return Error{"--source and --shape are not for a model on an Ethos-U", {}, "name another --target"};
    const std::vector<NpuTarget> npus =
        options.targets.empty() ? std::vector<NpuTarget>() : WEFT_TRY(parse_npu_targets(items_of(options.targets)));
    BuiltBundle built = WEFT_TRY(import_npu_model(options, npus));
    std::vector<std::string> inputs = options.data_files;
    inputs.insert(inputs.end(), {options.file, options.operators_file});
    const size_t entry_count = built.compiled;
    return write_bundle(std::move(built), entry_count, named_cpus(npus), inputs, options, {});
}

}  // namespace

Status build(const Options& options) {
    graph::Program program =
        WEFT_TRY(with_instances(WEFT_TRY(read_source(options.file, options.strict_float)), options));
    if (!options.gradient) return build_program(program, options, {});
    std::vector<std::string> names;
    for (const graph::Entry* entry : WEFT_TRY(entries_named(program, options.entry))) names.push_back(entry->name);
    Options both = options;
    for (const std::string& name : names) {
        if (std::ranges::count(names, name, backward_name) > 0) continue;
        program = WEFT_TRY(with_gradient(std::move(program), name, options.gradients_of));
        if (!both.entry.empty()) both.entry += "," + backward_name(name);
    }
    return build_program(program, both, {});
}

Status import_model(const Options& options) {
    if (options.output.empty() && options.source_file.empty()) return Error{"--output or --source is required"};
    const bool is_for_npu =
        is_npu_target(options.targets) || (options.targets.empty() && extension_of(options.file) != "onnx");
    return nn::is_model(options.file) && !is_for_npu ? import_as_source(options) : import_for_npu(options);
}

Status check(const Options& options) {
    graph::Program program = WEFT_TRY(read_source(options.file, options.strict_float));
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
    const graph::Program program =
        WEFT_TRY(with_instances(WEFT_TRY(read_source(options.file, options.strict_float)), options));
    const graph::Entry* entry = WEFT_TRY(entry_named(program, options.entry));
    if (options.listing == "gradient") {
        fmt::print("{}", WEFT_TRY(gradient_source(program, *entry, options.gradients_of)));
        return Ok{};
    }
    if (!options.gradients_of.empty()) return Error{"--of goes with 'weft emit gradient'"};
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
