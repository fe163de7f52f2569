#include "tune/track.h"

#include <fmt/core.h>

#include <algorithm>

#include "arrays/compare.h"
#include "job/timing.h"

namespace weft::tools {
namespace {

constexpr double kBriefSeconds = 0.008;
constexpr double kClearRatio = 0.985;
constexpr int kRoundsPerLoss = 5;

/// Whether all but a few of the elements are equal, and those are neighbours.
bool differs_by_rounding(const arrays::Array& actual, const arrays::Array& expected, size_t differing) {
    constexpr size_t kElementsPerDifference = 50;
    if (differing > 1 + expected.size() / kElementsPerDifference) return false;
    for (size_t i = 0; i < expected.size(); ++i) {
        const uint64_t gap =
            static_cast<uint64_t>(actual.get(i).as_int()) - static_cast<uint64_t>(expected.get(i).as_int());
        if (gap + 1 > 2) return false;
    }
    return true;
}

double median_of(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

}  // namespace

Result<Track> Track::open(const Job& job, Placed placed, double tolerance, bool rounds_floats) {
    Track track(job, std::move(placed));
    track.tolerance_ = tolerance;
    track.rounds_floats_ = rounds_floats;
    track.reference_ = WEFT_TRY(track.results_of(track.first()));
    return track;
}

Result<Invocation> Track::load(const std::vector<uint8_t>& bytes) const {
    const Bundle bundle = WEFT_TRY(create_bundle(job_->instance(), {bytes, placed_.weights}));
    const auto program =
        WEFT_TRY(create<LoadedProgram>(weft_program_create, placed_.device.get(), bundle.get(), nullptr));
    Invocation invocation = WEFT_TRY(create<Invocation>(weft_invocation_create, program.get(), 0U, nullptr));
    for (uint32_t index = 0; index < placed_.views.size(); ++index) {
        const Argument& argument = job_->call().arguments[index];
        if (argument.role == WEFT_SCALAR) {
            const Scalar scalar = argument.value.get(0);
            WEFT_TRY(call(weft_invocation_set_scalar, invocation.get(), index, static_cast<weft_type>(scalar.type),
                          to_value(scalar)));
        } else {
            WEFT_TRY(call(weft_invocation_set_view, invocation.get(), index, placed_.views[index].get()));
        }
    }
    weft_invocation_info plan = {.size = sizeof plan};
    WEFT_TRY(call(weft_invocation_plan, invocation.get(), &plan));
    return invocation;
}

Result<std::vector<arrays::Array>> Track::results_of(weft_invocation* invocation) const {
    const std::vector<Argument>& arguments = job_->call().arguments;
    std::vector<arrays::Array> results(arguments.size());
    for (size_t index = 0; index < arguments.size(); ++index) {
        const arrays::Array& given = arguments[index].value;
        if (!arguments[index].is_written()) continue;
        // An earlier run's results would hide an element that this one fails to write.
        results[index] =
            arguments[index].role == WEFT_INOUT ? given : WEFT_TRY(arrays::Array::zeros(given.type, given.shape));
        WEFT_TRY(call(weft_view_write, placed_.views[index].get(), results[index].bytes.data(),
                      results[index].bytes.size()));
    }
    WEFT_TRY(call(weft_invocation_run, invocation, nullptr));
    WEFT_TRY(call(weft_device_finish, placed_.device.get()));
    for (size_t index = 0; index < arguments.size(); ++index) {
        if (!arguments[index].is_written()) continue;
        WEFT_TRY(
            call(weft_view_read, placed_.views[index].get(), results[index].bytes.data(), results[index].bytes.size()));
    }
    return results;
}

Status Track::check(const std::vector<arrays::Array>& results) const {
    for (size_t index = 0; index < results.size(); ++index) {
        const arrays::Array& actual = results[index];
        const arrays::Array& expected = reference_[index];
        const auto difference =
            arrays::compare(actual, expected, tolerance_ >= 0 ? tolerance_ : arrays::usual_tolerance(actual.type));
        if (!difference) continue;
        if (rounds_floats_ && is_integer(actual.type) && differs_by_rounding(actual, expected, difference->count))
            continue;
        return Error{fmt::format(
            "{} of {} elements differ; {}{} is {}, not {}", difference->count, actual.size(),
            job_->call().arguments[index].name, arrays::describe(arrays::position_of(difference->first, actual.shape)),
            actual.get(difference->first).to_string(), expected.get(difference->first).to_string())};
    }
    return Ok{};
}

Result<double> time_briefly(weft_invocation* invocation) {
    const Timing timing = WEFT_TRY(measure(invocation, kBriefSeconds));
    return timing.samples_ms[timing.samples_ms.size() / 4];
}

Result<Duel> duel(weft_invocation* holder, weft_invocation* challenger, int rounds) {
    std::vector<double> held;
    std::vector<double> challenged;
    int losses = 0;
    for (int round = 0; round < rounds && losses <= rounds / kRoundsPerLoss; ++round) {
        if (round % 2 == 0) held.push_back(WEFT_TRY(time_briefly(holder)));
        challenged.push_back(WEFT_TRY(time_briefly(challenger)));
        if (round % 2 == 1) held.push_back(WEFT_TRY(time_briefly(holder)));
        losses += challenged.back() < held.back() ? 0 : 1;
    }
    Duel outcome{median_of(held), median_of(challenged)};
    outcome.is_won = losses <= rounds / kRoundsPerLoss && outcome.challenger_ms < kClearRatio * outcome.holder_ms;
    return outcome;
}

}  // namespace weft::tools
