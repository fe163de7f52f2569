#include <fmt/core.h>

#include "bundler/bundler.h"
#include "cli/commands.h"
#include "explain/npu_page.h"
#include "explain/page.h"
#include "explain/rates.h"
#include "job/job.h"
#include "job/program_file.h"
#include "job/timing.h"

namespace weft::tools {
namespace {

Status measure_floors(Explanation& explanation, const std::vector<DispatchTime>& times, Rates rates) {
    explanation.peak_rate = WEFT_TRY(rates.peak_rate());
    for (size_t i = 0; i < times.size(); ++i) {
        const Outline::Dispatch& dispatch = explanation.outline.dispatches[i];
        Measured& measured = explanation.dispatches.emplace_back(Measured{times[i]});
        if (times[i].grid[0] == 0) continue;
        measured.copy_rate = WEFT_TRY(rates.copy_rate(dispatch.bytes));
        measured.memory_floor_ms = dispatch.bytes / measured.copy_rate;
        measured.arithmetic_floor_ms = dispatch.operations / explanation.peak_rate;
    }
    return Ok{};
}

}  // namespace

Status explain(const Options& options) {
    const Job job = WEFT_TRY(Job::prepare(options, Missing::Invent));
    if (job.source() == nullptr) return not_source(options.file);
    const graph::Program& program = *job.source();
    const graph::Entry& entry = job.source_entry();
    PendingFile file = WEFT_TRY(job.create_report(options.output));
    note_assumed_scalars(job.call());

    Device opened = WEFT_TRY(job.open(options.device));
    const weft_device_info device = info_of(opened);
    const std::string device_name = fmt::format("{} ({})", device.driver, device.name);
    if (std::string_view(device.target) == "ethosu") {
        const Placed placed = WEFT_TRY(job.place(std::move(opened)));
        const std::vector<weft_span> steps = WEFT_TRY(trace(placed.invocation.get()));
        WEFT_TRY(file.append(write_npu_page(entry.name, device_name, program.sources, placed.places, steps)));
        return PendingFile::commit({&file, 1});
    }
    const CompileOptions compiling = WEFT_TRY(job.options_for(opened));
    Explanation explanation{.entry = entry.name,
                            .device = device_name,
                            .shape = job.call().exact_profile,
                            .sources = &program.sources,
                            .outline = WEFT_TRY(outline_entry(program, entry, compiling, job.call().exact_profile)),
                            .compute_units = static_cast<double>(std::max(device.compute_units, 1U)),
                            .is_gpu = compiling.targets[0].kind != TargetKind::Cpu};
    const Placed placed = WEFT_TRY(job.place(std::move(opened)));
    explanation.scratch_bytes = static_cast<double>(placed.plan.scratch_bytes);
    explanation.run_ms = WEFT_TRY(measure(placed.invocation.get(), options.seconds)).median_ms();
    const std::vector<DispatchTime> times = WEFT_TRY(time_dispatches(explanation.outline, placed.invocation.get()));
    WEFT_TRY(measure_floors(explanation, times, Rates(job.instance(), placed.device)));

    WEFT_TRY(file.append(write_page(explanation)));
    return PendingFile::commit({&file, 1});
}

}  // namespace weft::tools
