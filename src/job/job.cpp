#include "job/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "bundle/writer.h"
#include "bundler/bundler.h"
#include "bundler/instances.h"
#include "bundler/options.h"
#include "importer/importer.h"
#include "job/program_file.h"
#include "job/timing.h"
#include "weft/weft_ethosu.h"

namespace weft::tools {
namespace {

/// A command may repeat one run thousands of times to time it.
void warn_once(void* /*context*/, const char* message) {
    static bool has_warned = false;
    if (!std::exchange(has_warned, true)) fmt::print(stderr, "weft: warning: {}\n", message);
}
constexpr weft_ethosu_native kWarnsOnce = {.size = sizeof kWarnsOnce, .warn = warn_once};

Status refuse_compiling_flags(const Options& options) {
    const char* flag = options.strict_float             ? "--strict-float"
                       : options.unchecked              ? "--unchecked"
                       : options.general                ? "--general"
                       : !options.types.empty()         ? "--types"
                       : !options.schedule_file.empty() ? "--schedule"
                                                        : nullptr;
    if (flag == nullptr) return Ok{};
    return Error{fmt::format("{} is for source, and '{}' is compiled already", flag, options.file)};
}

Result<View> upload(weft_device* device, const Argument& argument) {
    const arrays::Array& array = argument.value;
    View view = WEFT_TRY(create<View>(weft_view_allocate, device, static_cast<weft_type>(array.type),
                                      static_cast<uint32_t>(array.shape.size()), array.shape.data()));
    const arrays::Array zeros =
        argument.role == WEFT_OUTPUT ? WEFT_TRY(arrays::Array::zeros(array.type, array.shape)) : arrays::Array();
    const std::string& bytes = argument.role == WEFT_OUTPUT ? zeros.bytes : array.bytes;
    WEFT_TRY(call(weft_view_write, view.get(), bytes.data(), bytes.size()));
    return view;
}

Status set_arguments(Placed& placed, const Call& arguments) {
    weft_invocation* invocation = placed.invocation.get();
    for (const Argument& argument : arguments.arguments) {
        const auto index = static_cast<uint32_t>(placed.views.size());
        if (argument.role == WEFT_SCALAR) {
            const Scalar scalar = argument.value.get(0);
            WEFT_TRY(call(weft_invocation_set_scalar, invocation, index, static_cast<weft_type>(scalar.type),
                          to_value(scalar)));
            placed.views.emplace_back();
            continue;
        }
        Result<View> view = upload(placed.device.get(), argument);
        if (!view) return about(argument.name, view.error());
        WEFT_TRY(call(weft_invocation_set_view, invocation, index, view->get()));
        placed.views.push_back(std::move(*view));
    }
    return Ok{};
}

}  // namespace

Status Placed::load(uint32_t entry, const Call& arguments) {
    const auto program = WEFT_TRY(create<LoadedProgram>(weft_program_create, device.get(), bundle.get(), nullptr));
    invocation = WEFT_TRY(create<Invocation>(weft_invocation_create, program.get(), entry, nullptr));
    return set_arguments(*this, arguments);
}

Result<std::vector<arrays::Array>> Placed::run(const Call& arguments) const {
    WEFT_TRY(call(weft_invocation_run, invocation.get(), nullptr));
    WEFT_TRY(call(weft_device_finish, device.get()));
    std::vector<arrays::Array> results(views.size());
    for (size_t index = 0; index < views.size(); ++index) {
        const Argument& argument = arguments.arguments[index];
        if (!argument.is_written()) continue;
        results[index] = WEFT_TRY(arrays::Array::zeros(argument.value.type, argument.value.shape));
        WEFT_TRY(call(weft_view_read, views[index].get(), results[index].bytes.data(), results[index].bytes.size()));
    }
    return results;
}

void note_assumed_scalars(const Call& arguments) {
    std::vector<std::string> assumed;
    for (const Argument& argument : arguments.arguments) {
        if (argument.role != WEFT_SCALAR || argument.given) continue;
        assumed.push_back(argument.name + "=" + argument.value.get(0).to_string());
    }
    if (!assumed.empty()) fmt::print(stderr, "note: assuming {}\n", comma_separated(assumed));
}

Result<Job> Job::prepare(const Options& options, Missing missing) {
    Job job(options);
    job.instance_ = WEFT_TRY(create_instance());
    EarlyFiles files;
    const BundleParts parts = WEFT_TRY(job.read_family(files));
    Result<Bundle> bundle = create_bundle(job.instance(), parts);
    if (!bundle) return Error{fmt::format("cannot load '{}': {}", options.file, bundle.error().message)};
    job.bundle_ = std::move(*bundle);
    bundle::Bundle contents = WEFT_TRY(bundle::read(parts.bytes));
    if (!job.source_) job.entry_name_ = WEFT_TRY(choose_instance(contents, options, files));
    const char* name = job.entry_name_.empty() ? nullptr : job.entry_name_.c_str();
    const Status found = tools::call(weft_bundle_find_entry, job.bundle_.get(), name, &job.entry_);
    if (!found) return Error{found.error().message, {}, "choose an entry with --entry"};

    const bundle::Entry entry = std::move(contents.entries[job.entry_]);
    for (const bundle::Variant& variant : entry.variants) job.targets_.push_back(variant.target);
    job.call_ =
        WEFT_TRY(bind_arguments(job.bundle_.get(), job.entry_, entry.family, options, missing, std::move(files)));
    return job;
}

Result<BundleParts> Job::read_family(EarlyFiles& files) {
    const Stopwatch stopwatch;
    ProgramFile file = WEFT_TRY(read_program(options_->file, options_->strict_float));
    check_ms_ = stopwatch.milliseconds();
    source_ = std::move(file.source);
    if (!source_) {
        WEFT_TRY(refuse_compiling_flags(*options_));
        return std::move(file.bundle);
    }
    entry_name_ = options_->entry;
    if (const graph::Generic* generic = generic_named(*source_, entry_name_)) {
        entry_name_ = WEFT_TRY(choose_instance(*generic, *options_, files));
        source_ = WEFT_TRY(instantiate(std::move(*source_), {entry_name_}));
    } else if (!source_->entries.empty() || !entry_name_.empty()) {
        source_ = WEFT_TRY(with_instances(std::move(*source_), *options_));
    }
    const graph::Entry* entry = WEFT_TRY(entry_named(*source_, entry_name_));
    entry_name_ = entry->name;
    return BundleParts(WEFT_TRY(build_bundle(*source_, {entry}, {}, DiskCache::from_environment())));
}

const graph::Entry& Job::source_entry() const { return **entry_named(*source_, entry_name_); }

bool Job::can_target(std::string_view driver) const {
    const std::string_view target = driver == "ethosu-sim" ? "ethosu" : driver;
    if (source_) return target != "ethosu";
    return std::find(targets_.begin(), targets_.end(), target) != targets_.end();
}

Result<PendingFile> Job::create_report(const std::string& path) const {
    std::vector<std::string> inputs = {options_->file, options_->schedule_file};
    for (const Assignment& word : options_->assignments) inputs.push_back(word.value);
    if (source_) {
        for (const SourceFile& file : source_->sources.files) inputs.push_back(file.path);
    }
    return create_output(path, inputs, "run");
}

Result<Device> Job::open(const std::string& device_name) const {
    const weft_device_desc desc{.size = sizeof desc,
                                .threads = options_->threads,
                                .name = device_name.c_str(),
                                .native = device_name.starts_with("ethosu-sim") ? &kWarnsOnce : nullptr,
                                .bundle = bundle_.get()};
    Device device = WEFT_TRY(create<Device>(weft_device_open, instance(), &desc));
    // The simulator takes its settings only with its own name.
    if (device_name == "best" && std::string_view(info_of(device).driver) == "ethosu-sim") return open("ethosu-sim");
    return device;
}

Result<CompileOptions> Job::options_for(const Device& opened) const {
    const weft_device_info device = info_of(opened);
    if (!can_target(device.target)) return Error{"Vela schedules what an Ethos-U runs, so there is nothing to tune"};
    CompileOptions compiling = WEFT_TRY(compile_options(*options_));
    compiling.targets = {WEFT_TRY(target_for_device(device.target, device.features))};
    compiling.general = options_->general;
    compiling.profiles = {options_->general ? ShapeProfile() : call_.compiled_profile};
    return compiling;
}

Result<BuiltBundle> Job::compile_for_npu(Placed& placed) const {
    const weft_device_info device = info_of(placed.device);
    // The simulator takes any NPU.
    const NpuTarget target = {is_npu_target(device.name) ? device.name : importer::kDefaultNpu,
                              {WEFT_TRY(target_for_device("cpu", device.features))}};
    CompileOptions compiling = WEFT_TRY(compile_options(*options_));
    compiling.profiles = {call_.every_size};
    NpuBundle built = WEFT_TRY(build_npu_bundle(*source_, {&source_entry()}, compiling, {target}));
    placed.places = std::move(built.places);
    return BuiltBundle(std::move(built));
}

Status Job::compile_for(Placed& placed) const {
    const Stopwatch stopwatch;
    BuiltBundle built;
    if (std::string_view(info_of(placed.device).target) == "ethosu") {
        built = WEFT_TRY(compile_for_npu(placed));
    } else {
        const CompileOptions compiling = WEFT_TRY(options_for(placed.device));
        built = WEFT_TRY(build_bundle(*source_, {&source_entry()}, compiling, DiskCache::from_environment()));
        note_unused_schedule(*source_, {&source_entry()}, compiling);
    }
    placed.compile_ms = check_ms_ + stopwatch.milliseconds();
    placed.cached = built.compiled == 0;
    placed.weights = built.weights;
    placed.bundle = WEFT_TRY(create_bundle(instance(), built));
    return Ok{};
}

Result<Placed> Job::place(Device device) const {
    Placed placed{.device = std::move(device), .plan = {.size = sizeof placed.plan}};
    if (source_) {
        WEFT_TRY(compile_for(placed));
    } else {
        weft_bundle_retain(bundle_.get());
        placed.bundle.reset(bundle_.get());
    }
    WEFT_TRY(placed.load(entry_, call_));
    const Stopwatch stopwatch;
    WEFT_TRY(tools::call(weft_invocation_plan, placed.invocation.get(), &placed.plan));
    placed.load_ms = stopwatch.milliseconds();
    return placed;
}

}  // namespace weft::tools
