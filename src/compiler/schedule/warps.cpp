#include "compiler/schedule/warps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "compiler/analysis/accumulation.h"
#include "compiler/schedule/live_values.h"
#include "compiler/schedule/motion.h"

namespace weft {
namespace {

constexpr double kCachedNodes = 1500;
constexpr double kRowsPerElement = 0.125;  // Data that choose rows mostly vary smoothly, as a warp's or a grid's do.

class ThreadCounter {
  public:
    ThreadCounter(Pipeline& pipeline, const Machine& machine, const BlockCode& code, const Loops& loops)
        : pipeline_(pipeline), algebra_(pipeline.algebra), machine_(machine), code_(code), loops_(loops) {}

    ThreadUsage count() {
        double depth = 0;
        for (const Expr value : code_.values) depth = std::max(depth, visit(value));
        for (const Expr place : code_.places) count_access(place, 1, Resource::Stores);
        usage_.waits += depth;
        for (const auto& [key, loop] : loops_of_reductions_) {
            usage_.each[Resource::Loops] += loop.trips;
            usage_.waits += loop.trips * loop.depth / std::max(loops_.run, kOverlappedTrips);
        }
        count_registers();
        usage_.nodes = values_.size();
        usage_.each[Resource::Fetches] =
            usage_.each[Resource::Operations] * std::max(1 - kCachedNodes / static_cast<double>(usage_.nodes + 1), 0.0);
        return usage_;
    }

  private:
    static constexpr int kOverlappedTrips = 4;

    struct Scope {
        graph::Range range;
        double length = 1;
        double times = 1;  ///< That its body runs, for one block.
        bool is_shared = false;
    };

    struct Loop {
        double trips = 0;
        double depth = 0;
    };

    double times_of(Expr expr) {
        const auto found = std::find_if(scopes_.rbegin(), scopes_.rend(), [&](const Scope& scope) {
            return algebra_.depends_on(expr, scope.range.variable);
        });
        return found == scopes_.rend() ? 1 : found->times;
    }

    /// Returns the value's depth.
    double visit(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (const LiveValues::Value* known = values_.use(expr)) return known->depth;
        if (node.operands.empty() && node.op != Op::Read) return 0;
        double depth = 0;
        if (node.type == Type::Index && algebra_.linear(expr).factor_of(expr) == 0) {
            // A sum folds into an address.
            for (const index::Term& term : std::vector(algebra_.linear(expr).terms))
                depth = std::max(depth, visit(term.atom));
            return depth;
        }
        const double times = times_of(expr);
        if (node.op == Op::Reduce) {
            visit_reduction(node, times);
        } else {
            for (const Expr operand : node.operands) depth = std::max(depth, visit(operand));
            node.op == Op::Read ? count_access(expr, times, Resource::Loads) : count_operation(node, times);
        }
        if (node.op == Op::Read) depth += 1;
        const double registers = node.type == Type::Index ? 1 : std::ceil(bytes_of(node.type) / 4.0);
        values_.add(expr, node.operands, {registers, times, totals_, depth});
        return depth;
    }

    void count_operation(const graph::Node& node, double times) {
        const Type from = pipeline_[node.operands.back()].type;
        const bool divides = uses_divider(pipeline_, node);
        const bool converts = (node.op >= Op::Floor && node.op <= Op::Round) ||
                              (node.op == Op::Cast && is_float(from) != is_float(node.type));
        const bool is_free = node.is_fusible() || node.op == Op::Tuple || node.op == Op::Bitcast ||
                             (node.op == Op::Cast && !is_float(from));
        if (divides || converts) {
            usage_.each[divides ? Resource::Divisions : Resource::Conversions] += times;
        } else if (!is_free) {
            usage_.each[Resource::Operations] += times * std::ceil(cost_of_operation(pipeline_, node)) *
                                                 (node.type != Type::Index && bytes_of(node.type) == 8 ? 2 : 1);
        }
    }

    void visit_reduction(const graph::Node& node, double times) {
        const std::vector<graph::Range> ranges = node.ranges();
        const bool is_shared = loops_.is_teamed() && scopes_.empty();
        for (const graph::Range& range : ranges) {
            const double length = estimate_trips(pipeline_, loops_.stage, {range});
            const bool is_divided = is_shared && &range == &ranges.back();
            times *= is_divided ? std::ceil(length / loops_.lanes / loops_.run) * loops_.run : length;
            scopes_.push_back({range, length, times, is_divided});
        }
        const bool is_search = node.reduction() >= graph::Reduction::ArgMin;
        const double held = (is_search ? 2 : 1) * static_cast<double>(code_.places.size());
        totals_ += held;
        const double depth = visit(node.operands[0]);
        totals_ -= held;
        usage_.each[Resource::Operations] += times * (is_search ? 3 : 1);
        // Neighbours whose ranges begin alike share a loop.
        loops_of_reductions_[{ranges[0].begin, ranges.back().end, scopes_.size()}] = {times, depth};
        if (is_shared) usage_.each[Resource::Joins] += is_search ? 2 : 1;
        scopes_.resize(scopes_.size() - ranges.size());
    }

    /// Adds how an access moves when `variable` grows by `step`, over so many `elements` of the stage.
    void add_axis(WarpAccess& made, Expr access, Expr variable, double step, double elements) {
        const double bytes = bytes_of(pipeline_[access].type);
        const Motion motion = algebra_.depends_on(access, variable) ? motion_of(pipeline_, access, variable) : Motion{};
        double stride = motion.leaves_row ? 0 : std::abs(motion.stride) * (motion.chosen_bytes > 0 ? elements : step);
        double rows = motion.leaves_row ? elements * kRowsPerElement : 0;
        // A range that starts where its neighbour's ends moves the access by its length.
        for (const Scope& scope : scopes_) {
            if (!algebra_.depends_on(scope.range.begin, variable)) continue;
            const Motion along = motion_of(pipeline_, access, scope.range.variable);
            if (along.chosen_bytes > 0) rows = 1;
            stride += std::abs(along.stride) * scope.length * elements;
        }
        made.strides.push_back(stride * bytes);
        made.chosen_rows.push_back(rows);
        if (motion.chosen_bytes > 0 || rows > 0) made.kind = Resource::Gathered;
    }

    void count_access(Expr access, double times, Resource kind) {
        const graph::Node& node = pipeline_[access];
        const int bytes = bytes_of(node.type);
        const Motion place = motion_of(pipeline_, access, std::nullopt);
        const int64_t widest = machine_.wide_accesses ? machine_.vector_bytes : bytes;
        WarpAccess made{node.stage(), kind, times,
                        static_cast<double>(std::max<int64_t>(std::gcd(place.alignment * bytes, widest), bytes))};
        if (!pieces_.emplace(kind, place.moving_part, std::floor(place.constant * bytes / made.bytes)).second) return;

        const auto shared = std::ranges::find_if(scopes_, &Scope::is_shared);
        if (shared != scopes_.end()) {
            add_axis(made, access, shared->range.variable, loops_.run, loops_.run);
            const Motion along = motion_of(pipeline_, access, shared->range.variable);
            if (along.stride == 1 && along.chosen_bytes == 0) {
                made.bytes = static_cast<double>(std::min<int64_t>(int64_t{loops_.run} * bytes, widest));
                made.times *= bytes / made.bytes;
            }
        } else if (!loops_.is_teamed()) {
            for (size_t axis = 0; axis < code_.counters.size(); ++axis)
                add_axis(made, access, code_.counters[axis], 1, code_.block[axis]);
        }
        made.most_lines =
            std::clamp(pipeline_.estimate_points(pipeline_.region(node.stage()).box) * bytes / kGpuLineBytes, 1.0,
                       made.most_lines);
        // Each new address takes a few additions.
        usage_.each[Resource::Operations] += made.times * (addresses_.insert(place.moving_part).second ? 3 : 1);
        usage_.accesses.push_back(std::move(made));
    }

    /// Where more values are live than fit, that share of the operands is reloaded.
    void count_registers() {
        values_.for_each([&](const LiveValues::Value& value, double wanted) {
            usage_.registers = std::max(usage_.registers, wanted);
            usage_.each[Resource::Spills] += value.times * std::max(1 - machine_.vector_registers / wanted, 0.0);
        });
        usage_.registers += static_cast<double>(code_.places.size());  // The results wait to be stored together.
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Machine& machine_;
    const BlockCode& code_;
    const Loops& loops_;
    ThreadUsage usage_;
    std::vector<Scope> scopes_;
    double totals_ = 0;
    LiveValues values_;
    std::set<std::tuple<Resource, uint64_t, double>> pieces_;
    std::set<uint64_t> addresses_;
    std::map<std::tuple<Expr, Expr, size_t>, Loop> loops_of_reductions_;
};

}  // namespace

double WarpAccess::count_lines(const std::vector<double>& threads) const {
    double span = bytes;
    double rows = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
        const double further = threads[axis] - 1;
        if (strides[axis] < kGpuLineBytes) span += further * strides[axis];
        rows *= strides[axis] < kGpuLineBytes ? 1 + further * std::min(chosen_rows[axis], 1.0) : threads[axis];
    }
    return std::min(rows * std::max(span / kGpuLineBytes, 1.0), most_lines);
}

double WarpAccess::count_bank_passes(const std::vector<double>& threads) const {
    const auto inner = std::find_if(threads.rbegin(), threads.rend(), [](double count) { return count > 1; });
    if (strides.empty() || inner == threads.rend()) return 1;
    const double stride = strides[threads.rend() - inner - 1];
    const double conflicts =
        kind == Resource::Gathered
            ? 2
            : std::max(std::gcd(static_cast<int64_t>(std::fmod(stride, kBankBytes)), int64_t{kBankBytes}) /
                           std::max(bytes, 4.0),
                       1.0);
    return stride == 0 && kind != Resource::Gathered ? 1 : std::max(bytes / 4, 1.0) * std::min(conflicts, *inner);
}

ThreadUsage count_thread(Pipeline& pipeline, const Machine& machine, const BlockCode& code, const Loops& loops) {
    return ThreadCounter(pipeline, machine, code, loops).count();
}

}  // namespace weft
