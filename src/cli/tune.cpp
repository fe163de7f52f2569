#include <fmt/core.h>

#include <algorithm>

#include "bundler/bundler.h"
#include "cli/commands.h"
#include "job/program_file.h"
#include "tune/search.h"

namespace weft::tools {
namespace {

std::string summary_of(const Tuned& tuned) {
    if (tuned.changes.empty())
        return fmt::format("{}; none of {} candidates was faster", describe_duration(tuned.start_ms), tuned.measured);
    return fmt::format("{}, from {} ({:.2f} times as fast), after {} candidates", describe_duration(tuned.best_ms),
                       describe_duration(tuned.start_ms), tuned.start_ms / tuned.best_ms, tuned.measured);
}

}  // namespace

Status tune(const Options& options) {
    const Job job = WEFT_TRY(Job::prepare(options, Missing::Invent));
    if (job.source() == nullptr) return not_source(options.file);
    const graph::Entry* entry = &job.source_entry();
    const auto is_scheduled = [](const graph::Stage& stage) {
        return stage.kind == graph::StageKind::Pure || stage.kind == graph::StageKind::Update;
    };
    if (std::none_of(entry->stages.begin(), entry->stages.end(), is_scheduled))
        return Error{fmt::format("'{}' has no stages to schedule: a kernel runs as it is written", entry->name)};
    PendingFile file = WEFT_TRY(job.create_report(options.output));
    note_assumed_scalars(job.call());

    Progress progress(options.tune_seconds);
    Placed placed = WEFT_TRY(job.place(WEFT_TRY(job.open(options.device))));
    const weft_device_info device = info_of(placed.device);
    if (std::string_view(device.target) == "interp") return Error{"the interpreter follows no schedule"};
    const std::string where = fmt::format("{} on {} ({})", entry->name, device.driver, device.name);
    const Tuned tuned = WEFT_TRY(search_schedules(job, std::move(placed), options, progress));

    std::string text = fmt::format("// {}: {}.\n", where, summary_of(tuned));
    for (const std::string& change : tuned.changes) text += fmt::format("//   {}\n", change);
    WEFT_TRY(file.append(text + tuned.schedule));
    WEFT_TRY(PendingFile::commit({&file, 1}));
    progress.print(
        fmt::format("{}: {}{}", where, summary_of(tuned), Progress::is_interrupted() ? " (interrupted)" : ""));
    for (const std::string& change : tuned.changes) progress.print("  " + change);
    if (tuned.differing > 0)
        progress.print(fmt::format("{} more were left out, as their results differed; -v shows how", tuned.differing));
    return Ok{};
}

}  // namespace weft::tools
