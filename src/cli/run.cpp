#include <fmt/core.h>

#include <algorithm>

#include "arrays/compare.h"
#include "bundler/options.h"
#include "cli/commands.h"
#include "cli/layers.h"
#include "cli/outputs.h"
#include "job/job.h"
#include "job/timing.h"

namespace weft::tools {
namespace {

using Results = std::vector<arrays::Array>;

Result<std::string> describe_time(const Placed& placed) {
    constexpr double kSeconds = 0.1;
    const Timing timing = WEFT_TRY(measure(placed.invocation.get(), kSeconds));
    const weft_device_info device = info_of(placed.device);
    std::string text =
        fmt::format("{} a run on {} ({})", describe_duration(timing.median_ms()), device.driver, device.name);
    if (placed.compile_ms == 0) return text;
    return fmt::format("{}; {} in {}", text, placed.cached ? "from the cache" : "compiled",
                       describe_duration(placed.compile_ms));
}

/// Runs on each device in turn, and holds each one's results against the first's.
class Comparison {
  public:
    Comparison(const Job& job, const Options& options) : job_(job), options_(options) {}

    Result<Results> run() {
        std::vector<std::string> drivers = driver_names(job_.instance());
        std::stable_partition(drivers.begin(), drivers.end(), [](const std::string& name) { return name == "interp"; });
        for (const std::string& driver : drivers) {
            if (driver.starts_with("ethosu") && !job_.can_target(driver)) continue;  // Only models are for those.
            const std::string verdict = visit(driver);
            fmt::print("{:<8} {}\n", driver, verdict);
            std::fflush(stdout);
        }
        if (!faulty_.empty()) return Error{"these devices failed or differ: " + comma_separated(faulty_)};
        if (reference_name_.empty()) return Error{"no device here can run it"};
        return std::move(reference_);
    }

  private:
    std::string visit(const std::string& driver) {
        if (!job_.can_target(driver)) return "skipped: the bundle has no code for it";
        Result<Device> device = job_.open(driver);
        if (!device) return "skipped: " + device.error().message;
        const Result<std::string> verdict = judge(driver, std::move(*device));
        if (verdict) return *verdict;
        faulty_.push_back(driver);
        return verdict.error().message;
    }

    Result<std::string> judge(const std::string& driver, Device device) {
        const Result<Placed> placed = job_.place(std::move(device));
        Result<Results> results = placed ? placed->run(job_.call()) : placed.error();
        if (!results) return Error{"failed: " + results.error().message};
        const std::string time = options_.time ? "; " + WEFT_TRY(describe_time(*placed)) : "";
        if (reference_name_.empty()) {
            reference_name_ = driver;
            reference_ = std::move(*results);
            return "the reference" + time;
        }
        std::string differences;
        bool identical = true;
        for (size_t index = 0; index < reference_.size(); ++index) {
            identical &= (*results)[index].bytes == reference_[index].bytes;
            differences += describe_difference(index, (*results)[index]);
        }
        if (!differences.empty()) return Error{"differs" + differences};
        return (identical ? "identical" : "agrees within the tolerance") + time;
    }

    std::string describe_difference(size_t parameter, const arrays::Array& actual) const {
        const arrays::Array& expected = reference_[parameter];
        const double tolerance = options_.tolerance >= 0 ? options_.tolerance : arrays::usual_tolerance(actual.type);
        const std::optional<arrays::Difference> difference = arrays::compare(actual, expected, tolerance);
        if (!difference) return "";
        return fmt::format("\n{:<8} {} of {} elements; {}{} is {}, and {} on {}", "", difference->count, actual.size(),
                           job_.call().arguments[parameter].name,
                           arrays::describe(arrays::position_of(difference->first, actual.shape)),
                           actual.get(difference->first).to_string(), expected.get(difference->first).to_string(),
                           reference_name_);
    }

    const Job& job_;
    const Options& options_;
    std::string reference_name_;
    Results reference_;
    std::vector<std::string> faulty_;
};

}  // namespace

Status run(const Options& options) {
    const bool everywhere = options.device == "all";
    const bool dumps = !options.layers_folder.empty();
    if (dumps && !options.device.starts_with("ethosu-sim")) return Error{"--dump-layers needs --device ethosu-sim"};
    const Job job = WEFT_TRY(Job::prepare(options, everywhere ? Missing::SkipOutputs : Missing::Refuse));
    Outputs outputs = WEFT_TRY(Outputs::open(job.call(), options.lossy));
    if (everywhere) return outputs.save(WEFT_TRY(Comparison(job, options).run()));

    LayerDump layers;
    const Placed placed = WEFT_TRY(job.place(
        WEFT_TRY(dumps ? open_device(job.instance(), options.device, 0, layers.native()) : job.open(options.device))));
    const Results results = WEFT_TRY(placed.run(job.call()));
    if (dumps) WEFT_TRY(layers.save(options.layers_folder));
    const std::string time = options.time ? WEFT_TRY(describe_time(placed)) + "\n" : "";
    WEFT_TRY(outputs.save(results));
    fmt::print("{}", time);
    return Ok{};
}

}  // namespace weft::tools
