#include <fmt/core.h>

#include <algorithm>

#include <set>
#include "cli/commands.h"
#include "cli/json.h"
#include "importer/report.h"
#include "job/job.h"
#include "job/timing.h"
#include "support/files.h"

namespace weft::tools {
namespace {

constexpr double kNanosecondsPerMicrosecond = 1e3;
constexpr double kNanosecondsPerMs = 1e6;
constexpr double kMsPerSecond = 1e3;

/// In the Trace Event format, whose times are microseconds.
Json trace_events(const std::vector<weft_span>& spans, const weft_device_info& device) {
    Json events = Json::array();
    events.push_back({{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", device.name}}}});
    for (const weft_span& span : spans) {
        events.push_back({{"name", span.label},
                          {"cat", device.driver},
                          {"ph", "X"},
                          {"pid", 1},
                          {"tid", 1},
                          {"ts", static_cast<double>(span.begin_ns) / kNanosecondsPerMicrosecond},
                          {"dur", static_cast<double>(span.end_ns - span.begin_ns) / kNanosecondsPerMicrosecond},
                          {"args", {{"grid", span.grid}, {"group", span.group}}}});
    }
    return {{"displayTimeUnit", "ns"}, {"traceEvents", events}};
}

/// An inout is read and written, so it counts twice.
size_t bytes_moved(const Call& arguments) {
    size_t bytes = 0;
    for (const Argument& argument : arguments.arguments) {
        if (argument.role == WEFT_SCALAR) continue;
        bytes +=
            *arrays::bytes_needed(argument.value.type, argument.value.shape) * (argument.role == WEFT_INOUT ? 2 : 1);
    }
    return bytes;
}

/// Vela's estimate for the variant that ran, or null if the bundle has none.
Result<Json> npu_estimate(const Job& job, const Placed& placed) {
    Json json;
    for (const importer::StreamReport& stream :
         WEFT_TRY(importer::report_streams(placed.bundle.get(), job.entry(), placed.plan.variant, false))) {
        if (!stream.estimate) continue;
        const importer::Estimate& estimate = *stream.estimate;
        uint64_t cycles = json.is_null() ? 0 : json["cycles"].get<uint64_t>();
        for (const auto& [label, count] : estimate.layers) {
            json["layers"].push_back({{"label", label}, {"cycles", count}});
            cycles += count;
        }
        json.update({{"cycles", cycles},
                     {"ms", kMsPerSecond * static_cast<double>(cycles) / static_cast<double>(estimate.clock_hz)},
                     {"clock_hz", estimate.clock_hz},
                     {"system_config", estimate.system},
                     {"memory_mode", estimate.memory_mode}});
    }
    return json;
}

void print_estimate(const Json& estimate) {
    constexpr double kHzPerMhz = 1e6;
    if (estimate.is_null())
        return fmt::print("  estimate none: Vela gives one only where Weft runs it, on a plain model or a pipeline\n");
    fmt::print("  estimate {} cycles on the NPU, {} at {:g} MHz\n", estimate["cycles"].get<uint64_t>(),
               describe_duration(estimate["ms"].get<double>()), estimate["clock_hz"].get<double>() / kHzPerMhz);
    fmt::print("           (Vela's estimate for {}, {}; not a measurement)\n",
               estimate["system_config"].get<std::string>(), estimate["memory_mode"].get<std::string>());
    for (const Json& layer : estimate.value("layers", Json::array()))
        fmt::print("  {:>16}  {}\n", layer["cycles"].get<uint64_t>(), layer["label"].get<std::string>());
}

Json report(const Job& job, const Placed& placed, const Timing& timing, const std::vector<weft_span>& spans) {
    const weft_device_info device = info_of(placed.device);
    weft_bundle* bundle = placed.bundle.get();
    Json shape = Json::object();
    for (const ShapeLimit& size : job.call().exact_profile) shape[size.name] = size.low;
    Json json = {{"median_ms", timing.median_ms()},
                 {"min_ms", timing.samples_ms.front()},
                 {"max_ms", timing.samples_ms.back()},
                 {"samples", timing.samples_ms.size()},
                 {"runs_per_sample", timing.runs_per_sample},
                 {"compile_ms", placed.compile_ms},
                 {"cached", placed.cached},
                 {"load_ms", placed.load_ms},
                 {"device", device.driver},
                 {"device_name", device.name},
                 {"entry", query<weft_entry_info>(weft_bundle_get_entry, bundle, job.entry()).name},
                 {"variant",
                  query<weft_variant_info>(weft_bundle_get_variant, bundle, job.entry(), placed.plan.variant).profile},
                 {"shape", shape},
                 {"argument_bytes", bytes_moved(job.call())},
                 {"scratch_bytes", placed.plan.scratch_bytes},
                 {"dispatch_count", placed.plan.dispatch_count}};
    for (const weft_span& span : spans) {
        json["dispatches"].push_back(
            {{"label", span.label}, {"ms", duration_ms(span)}, {"grid", span.grid}, {"group", span.group}});
    }
    return json;
}

void print_report(const Json& json, const std::vector<weft_span>& spans) {
    const auto text = [&](const char* key) { return json[key].get<std::string>(); };
    const auto count = [&](const char* key) { return json[key].get<uint64_t>(); };
    const auto duration = [&](const char* key) { return describe_duration(json[key].get<double>()); };
    fmt::print("{} on {} ({}), variant {}\n", text("entry"), text("device"), text("device_name"), text("variant"));
    fmt::print("  median   {} (from {} to {} in {} samples)\n", duration("median_ms"), duration("min_ms"),
               duration("max_ms"), count("samples"));
    if (json["median_ms"] > 0) {
        const double rate = json["argument_bytes"].get<double>() / json["median_ms"].get<double>() / kNanosecondsPerMs;
        fmt::print("  memory   {:.1f} GB/s of arguments, {} bytes of scratch\n", rate, count("scratch_bytes"));
    }
    if (json["compile_ms"] > 0) {
        fmt::print("  compile  {}{}\n", duration("compile_ms"), json["cached"].get<bool>() ? " (from the cache)" : "");
    }
    // In a long trace, such as a loop's, the dispatches of one label share a line.
    constexpr size_t kMostLines = 200;
    const auto is_alike = [&](const weft_span& a, const weft_span& b) {
        return spans.size() > kMostLines ? a.label == b.label : &a == &b;
    };
    std::set<const char*> shown;
    for (const weft_span& span : spans) {
        if (!shown.insert(span.label).second && spans.size() > kMostLines) continue;
        double ms = 0;
        int times = 0;
        for (const weft_span& other : spans) {
            if (is_alike(span, other)) ms += duration_ms(other), ++times;
        }
        fmt::print("  {:>9}  {}, grid({}, {}, {}) group({}, {}, {}){}\n", describe_duration(ms), span.label,
                   span.grid[0], span.grid[1], span.grid[2], span.group[0], span.group[1], span.group[2],
                   times > 1 ? fmt::format(", {} times", times) : "");
    }
}

}  // namespace

Status bench(const Options& options) {
    const Job job = WEFT_TRY(Job::prepare(options, Missing::Invent));
    std::optional<PendingFile> trace_file;
    if (!options.trace_file.empty()) trace_file.emplace(WEFT_TRY(job.create_report(options.trace_file)));
    note_assumed_scalars(job.call());
    const Placed placed = WEFT_TRY(job.place(WEFT_TRY(job.open(options.device))));
    const Timing timing = WEFT_TRY(measure(placed.invocation.get(), options.seconds));

    std::vector<weft_span> spans;
    if (options.verbose || trace_file) spans = WEFT_TRY(trace(placed.invocation.get()));
    if (trace_file) {
        WEFT_TRY(trace_file->append(to_text(trace_events(spans, info_of(placed.device)), -1)));
        WEFT_TRY(PendingFile::commit({&*trace_file, 1}));
    }
    Json json = report(job, placed, timing, spans);
    if (json["device"] == "ethosu-sim") json["estimate"] = WEFT_TRY(npu_estimate(job, placed));
    if (options.json) {
        fmt::print("{}", to_text(json, -1));
    } else {
        print_report(json, spans);
        if (json.contains("estimate")) print_estimate(json["estimate"]);
    }
    return Ok{};
}

}  // namespace weft::tools
