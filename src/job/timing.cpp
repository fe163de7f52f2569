#include "job/timing.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "job/runtime.h"

namespace weft::tools {
namespace {

constexpr double kNanosecondsPerMs = 1e6;
constexpr double kWarmUpShare = 0.2;
constexpr double kShortestSampleMs = 1;
constexpr uint32_t kLargestBatch = 1U << 12U;
constexpr size_t kFewestSamples = 3;

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Result<double> time_batch(weft_invocation* invocation, uint32_t runs) {
    uint64_t nanoseconds = 0;
    WEFT_TRY(call(weft_invocation_time, invocation, runs, &nanoseconds));
    return static_cast<double>(nanoseconds) / kNanosecondsPerMs;
}

}  // namespace

Stopwatch::Stopwatch() : start_ns_(now_ns()) {}

double Stopwatch::milliseconds() const { return static_cast<double>(now_ns() - start_ns_) / kNanosecondsPerMs; }

double Timing::median_ms() const {
    return (samples_ms[(samples_ms.size() - 1) / 2] + samples_ms[samples_ms.size() / 2]) / 2;
}

Result<Timing> measure(weft_invocation* invocation, double seconds) {
    const double budget_ms = seconds * 1000;
    Timing timing;
    for (const Stopwatch warming;;) {
        const bool too_short = WEFT_TRY(time_batch(invocation, timing.runs_per_sample)) < kShortestSampleMs;
        if (too_short && timing.runs_per_sample < kLargestBatch) {
            timing.runs_per_sample *= 2;
        } else if (warming.milliseconds() >= kWarmUpShare * budget_ms) {
            break;
        }
    }
    const Stopwatch sampling;
    while (timing.samples_ms.size() < kFewestSamples || sampling.milliseconds() < budget_ms) {
        timing.samples_ms.push_back(WEFT_TRY(time_batch(invocation, timing.runs_per_sample)) / timing.runs_per_sample);
    }
    std::sort(timing.samples_ms.begin(), timing.samples_ms.end());
    return timing;
}

Result<std::vector<weft_span>> trace(weft_invocation* invocation) {
    constexpr size_t kRuns = 5;
    weft_invocation_info plan = {.size = sizeof plan};
    WEFT_TRY(call(weft_invocation_plan, invocation, &plan));
    if (plan.dispatch_count == 0) return std::vector<weft_span>();
    std::vector<std::vector<weft_span>> runs(kRuns, std::vector<weft_span>(plan.dispatch_count));
    for (std::vector<weft_span>& spans : runs) {
        WEFT_TRY(call(weft_invocation_trace, invocation, spans.data(), plan.dispatch_count));
    }
    std::sort(runs.begin(), runs.end(), [](const auto& a, const auto& b) { return a.back().end_ns < b.back().end_ns; });
    return runs[kRuns / 2];
}

double duration_ms(const weft_span& span) {
    return static_cast<double>(span.end_ns - span.begin_ns) / kNanosecondsPerMs;
}

std::string describe_duration(double milliseconds) {
    if (milliseconds < 0.1) return fmt::format("{:.3g} us", milliseconds * 1000);
    if (milliseconds < 100) return fmt::format("{:.3g} ms", milliseconds);
    return fmt::format("{:.0f} ms", milliseconds);
}

}  // namespace weft::tools
