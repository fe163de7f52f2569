#include "tune/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <random>
#include <set>
#include <span>
#include <utility>

#include "bundler/bundler.h"
#include "compiler/schedule_book.h"
#include "job/dispatch_times.h"
#include "tune/moves.h"
#include "tune/track.h"
#include "tune/workers.h"

namespace weft::tools {
namespace {

constexpr double kPromisingRatio = 0.98;
constexpr double kHopelessRatio = 3;
constexpr double kHopelessPriceRatio = 6;
constexpr size_t kDuelsPerRound = 3;
constexpr int kDuelRounds = 5;
constexpr int kFinalRounds = 11;
constexpr double kLastMeasuring = 0.08;  // Of the budget: compiling stops early, so that what it made is not wasted.
constexpr size_t kMostFruitlessDraws = 200;
constexpr const char* kKnown = "the same schedule as an earlier one";

using Moves = std::vector<Move>;

struct Candidate {
    Moves moves;          ///< From the best at the time.
    ast::Schedule block;  ///< Partial.
    std::string exact;
    Invocation invocation;
    double ms = 0;
    std::string failure;
};

std::string describe_all(const Moves& moves) {
    std::string text;
    for (const Move& move : moves) text += (text.empty() ? "" : " + ") + describe(move);
    return text;
}

double price_of(const Outline& outline) {
    double ms = 0;
    for (const Outline::Dispatch& dispatch : outline.dispatches) ms += dispatch.price_ms(outline.compute_units);
    return ms;
}

/// A refusal's first line, without its place in a text that the user never sees.
std::string reason_of(const Error& error) {
    constexpr std::string_view kMark = "error: ";
    const std::string line = error.message.substr(0, error.message.find('\n'));
    const size_t mark = line.find(kMark);
    return mark == std::string::npos ? line : line.substr(mark + kMark.size());
}

class Search {
  public:
    Search(const Job& job, const graph::Entry& entry, CompileOptions compiling, const Track& track, Progress& progress,
           bool verbose)
        : program_(*job.source()),
          entry_(entry),
          sizes_(job.call().exact_profile),
          compiling_(std::move(compiling)),
          track_(track),
          progress_(progress),
          verbose_(verbose),
          is_gpu_(compiling_.targets[0].kind != TargetKind::Cpu) {}

    Result<Tuned> run() {
        WEFT_TRY(start());
        while (progress_.go_on(kLastMeasuring)) {
            std::vector<Candidate> batch = draw_batch();
            if (batch.empty()) break;
            compile(batch);
            check(batch);
            WEFT_TRY(time(batch));
            WEFT_TRY(promote(batch));
        }
        return conclude();
    }

  private:
    weft_invocation* best() const { return best_.invocation ? best_.invocation.get() : track_.first(); }

    Status start() {
        // The start's own compile time says how long a candidate may take, and the cache hides it.
        const Placed& placed = track_.placed();
        const Stopwatch stopwatch;
        if (placed.cached) WEFT_TRY(build_bundle(program_, {&entry_}, compiling_, DiskCache::disabled()));
        most_compile_seconds_ = 3 + 4 * (placed.compile_ms + stopwatch.milliseconds()) / 1000;

        const Outline outline = WEFT_TRY(outline_entry(program_, entry_, compiling_, sizes_));
        const ScheduleBook book = WEFT_TRY(ScheduleBook::open(program_, compiling_));
        const ast::Schedule* given = book.find(entry_, compiling_.targets[0], compiling_.profiles[0]);
        if (given != nullptr) best_.block.lines = (given->exact ? spelt_out(outline, is_gpu_) : *given).lines;
        tuned_.schedule = best_.exact = syntax::format(outline.schedule);
        known_.insert(best_.exact);
        tuned_.start_ms = best_.ms = WEFT_TRY(time_briefly(best()));
        WEFT_TRY(survey(outline));
        Progress::catch_interrupt();
        if (verbose_) progress_.print(fmt::format("{}{:>9}  the start", best_.exact, describe_duration(best_.ms)));
        return Ok{};
    }

    /// Lists the best's neighbours, weighted by the time that each could save.
    Status survey(const Outline& outline) {
        const std::vector<DispatchTime> times = WEFT_TRY(time_dispatches(outline, best()));
        moves_ = outline.changes;
        least_hopeless_price_ = kHopelessPriceRatio * price_of(outline);
        weights_.clear();
        for (const Move& move : moves_) {
            constexpr double kLeastMs = 1e-6;
            constexpr double kFailedBefore = 0.15;
            const auto rivals = static_cast<double>(std::ranges::count(moves_, move.dispatch, &Move::dispatch));
            weights_.push_back(std::max(times[move.dispatch].ms, kLeastMs) / rivals *
                               (attempted_.contains(describe(move)) ? kFailedBefore : 1));
        }
        // Sorting by these keys draws without replacement, each in proportion to its weight.
        std::vector<std::pair<double, size_t>> keys;
        for (size_t i = 0; i < moves_.size(); ++i)
            keys.emplace_back(std::exponential_distribution<double>(weights_[i])(random_), i);
        std::sort(keys.rbegin(), keys.rend());
        queue_.clear();
        for (const auto& [key, i] : keys) queue_.push_back({moves_[i]});
        return Ok{};
    }

    /// Once no single move is left, a few at once may get past a ridge.
    Moves draw_several() {
        std::discrete_distribution<size_t> pick(weights_.begin(), weights_.end());
        Moves moves(2 + random_() % 2);
        for (Move& move : moves) move = moves_[pick(random_)];
        return moves;
    }

    std::vector<Candidate> draw_batch() {
        std::vector<Candidate> batch;
        const size_t size = std::max<size_t>(count_cores(), 4);
        for (size_t fruitless = 0; batch.size() < size && !moves_.empty() && fruitless < kMostFruitlessDraws;) {
            Candidate candidate{queue_.empty() ? draw_several() : queue_.back(), best_.block};
            if (!queue_.empty()) queue_.pop_back();
            for (const Move& move : candidate.moves) make_move(move, candidate.block);
            if (!drawn_.insert(syntax::format(candidate.block)).second) {
                ++fruitless;
                continue;
            }
            attempted_.insert(describe_all(candidate.moves));
            batch.push_back(std::move(candidate));
        }
        return batch;
    }

    CompileOptions following(const std::string& schedule) const {
        CompileOptions options = compiling_;
        options.schedule = schedule;
        return options;
    }

    /// The exact text, a 0, and the bundle made from that text: what is timed is what would be saved.
    Result<std::string> build(const ast::Schedule& block) const {
        const Outline outline = WEFT_TRY(outline_entry(program_, entry_, following(syntax::format(block)), sizes_));
        const std::string exact = syntax::format(outline.schedule);
        if (known_.contains(exact)) return Error{kKnown};
        if (price_of(outline) > least_hopeless_price_) return Error{"its price is far too high"};
        const BuiltBundle built = WEFT_TRY(build_bundle(program_, {&entry_}, following(exact), DiskCache::disabled()));
        return exact + '\0' + std::string(built.bytes.begin(), built.bytes.end());
    }

    void compile(std::vector<Candidate>& batch) {
        const auto built = run_in_workers(
            batch.size(), most_compile_seconds_, [&](size_t i) { return build(batch[i].block); },
            [&] { return progress_.go_on(kLastMeasuring); });
        std::vector<std::future<void>> loading;  // A GPU's driver compiles too.
        for (size_t i = 0; i < batch.size() && progress_.go_on(); ++i) {
            Candidate& candidate = batch[i];
            if (built[i]) candidate.exact = built[i]->substr(0, built[i]->find('\0'));
            if (!built[i] || !known_.insert(candidate.exact).second) {
                candidate.failure = built[i] ? kKnown : reason_of(built[i].error());
                continue;
            }
            const std::string_view bytes = std::string_view(*built[i]).substr(candidate.exact.size() + 1);
            loading.push_back(std::async(std::launch::async, [this, &candidate, bytes] {
                Result<Invocation> loaded = track_.load({bytes.begin(), bytes.end()});
                loaded ? void(candidate.invocation = std::move(*loaded)) : fail(candidate, loaded.error());
            }));
        }
        for (std::future<void>& task : loading) task.get();
    }

    static void fail(Candidate& candidate, const Error& error) {
        candidate.failure = reason_of(error);
        candidate.invocation.reset();
    }

    /// The comparisons run beside each other, and end before any timing starts.
    void check(std::vector<Candidate>& batch) {
        std::vector<std::pair<Candidate*, std::future<Status>>> checks;
        for (Candidate& candidate : batch) {
            if (!progress_.go_on()) candidate.invocation.reset();
            if (!candidate.invocation) continue;
            Result<std::vector<arrays::Array>> results = track_.results_of(candidate.invocation.get());
            if (!results) {
                fail(candidate, results.error());
                continue;
            }
            auto compare = [this, arrays = std::move(*results)]() mutable {
                return track_.check(std::exchange(arrays, {}));
            };
            checks.emplace_back(&candidate, std::async(std::launch::async, std::move(compare)));
        }
        for (auto& [candidate, outcome] : checks) {
            const Status status = outcome.get();
            if (status) continue;
            fail(*candidate, status.error());
            ++tuned_.differing;
        }
    }

    Result<double> time_unless_hopeless(weft_invocation* invocation) const {
        constexpr double kLaunchMs = 0.1;
        uint64_t nanoseconds = 0;
        WEFT_TRY(call(weft_invocation_time, invocation, 1U, &nanoseconds));
        const double ms = static_cast<double>(nanoseconds) / 1e6;
        if (ms > kHopelessRatio * best_.ms + kLaunchMs) return ms;
        return time_briefly(invocation);
    }

    Status time(std::vector<Candidate>& batch) {
        best_.ms = WEFT_TRY(time_briefly(best()));
        for (Candidate& candidate : batch) {
            if (!progress_.go_on()) candidate.invocation.reset();
            if (candidate.invocation) {
                const Result<double> ms = time_unless_hopeless(candidate.invocation.get());
                ms ? void(candidate.ms = *ms) : fail(candidate, ms.error());
                tuned_.measured += ms ? 1 : 0;
            }
            report(candidate);
        }
        return Ok{};
    }

    void report(const Candidate& candidate) {
        progress_.set_status(fmt::format("{} measured, best {} from {}", tuned_.measured, describe_duration(best_.ms),
                                         describe_duration(tuned_.start_ms)));
        if (!verbose_) return;
        if (candidate.invocation) {
            progress_.print(fmt::format("{:>9} {:>+5.0f}%  {}", describe_duration(candidate.ms),
                                        (candidate.ms / best_.ms - 1) * 100, describe_all(candidate.moves)));
        } else if (!candidate.failure.empty() && candidate.failure != kKnown) {
            progress_.print(
                fmt::format("{:>16}  {}: {}", "left out", describe_all(candidate.moves), candidate.failure));
        }
    }

    Status promote(std::vector<Candidate>& batch) {
        std::erase_if(batch,
                      [&](const Candidate& one) { return !one.invocation || one.ms > kPromisingRatio * best_.ms; });
        std::sort(batch.begin(), batch.end(), [](const Candidate& a, const Candidate& b) { return a.ms < b.ms; });
        for (size_t i = 0; i < std::min(batch.size(), kDuelsPerRound); ++i) {
            const Duel outcome = WEFT_TRY(duel(best(), batch[i].invocation.get(), kDuelRounds));
            if (!outcome.is_won) continue;
            best_ = std::move(batch[i]);
            best_.ms = outcome.challenger_ms;
            tuned_.changes.push_back(fmt::format("{} ({} to {})", describe_all(best_.moves),
                                                 describe_duration(outcome.holder_ms), describe_duration(best_.ms)));
            if (verbose_) progress_.print(fmt::format("{:>16}  {}", "taken", tuned_.changes.back()));
            WEFT_TRY(survey(WEFT_TRY(outline_entry(program_, entry_, following(best_.exact), sizes_))));
            requeue(std::span(batch).subspan(i + 1));
            break;
        }
        return Ok{};
    }

    /// What else looked good is tried next on the new best: each alone, and the best for each dispatch together.
    void requeue(std::span<const Candidate> others) {
        Moves together;
        std::set<size_t> dispatches = {best_.moves[0].dispatch};
        for (const Candidate& other : others) {
            if (dispatches.insert(other.moves[0].dispatch).second)
                together.insert(together.end(), other.moves.begin(), other.moves.end());
        }
        for (size_t i = others.size(); i-- > 0;) queue_.push_back(others[i].moves);
        if (!together.empty()) queue_.push_back(together);
    }

    /// Many small wins may all be noise, so the best must also beat the start.
    Result<Tuned> conclude() {
        tuned_.best_ms = tuned_.start_ms = best_.ms;
        if (tuned_.changes.empty()) return tuned_;
        const Duel outcome = WEFT_TRY(duel(track_.first(), best(), kFinalRounds));
        tuned_.start_ms = outcome.holder_ms;
        tuned_.best_ms = outcome.is_won ? outcome.challenger_ms : outcome.holder_ms;
        outcome.is_won ? void(tuned_.schedule = best_.exact) : tuned_.changes.clear();
        return tuned_;
    }

    const graph::Program& program_;
    const graph::Entry& entry_;
    ShapeProfile sizes_;
    CompileOptions compiling_;
    const Track& track_;
    Progress& progress_;
    bool verbose_;
    bool is_gpu_;
    double most_compile_seconds_ = 0;
    std::mt19937 random_{std::random_device()()};

    Tuned tuned_;
    Candidate best_;
    Moves moves_;                  ///< The best's neighbours.
    std::vector<double> weights_;  ///< Of each.
    double least_hopeless_price_ = 0;
    std::vector<Moves> queue_;         ///< The next one last.
    std::set<std::string> attempted_;  ///< Moves, on any schedule.
    std::set<std::string> drawn_;      ///< Partial blocks.
    std::set<std::string> known_;      ///< Exact blocks.
};

}  // namespace

Result<Tuned> search_schedules(const Job& job, Placed placed, const Options& options, Progress& progress) {
    const graph::Entry& entry = job.source_entry();
    CompileOptions compiling = WEFT_TRY(job.options_for(placed.device));
    bool has_floats = false;
    for (graph::Expr expr = 0; expr < entry.exprs.size(); ++expr) has_floats |= is_float(entry.exprs.type_of(expr));
    const Track track =
        WEFT_TRY(Track::open(job, std::move(placed), options.tolerance, has_floats && !options.strict_float));
    return Search(job, entry, std::move(compiling), track, progress, options.verbose).run();
}

}  // namespace weft::tools
