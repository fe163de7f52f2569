#include "compiler/schedule/instructions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/running_windows.h"
#include "compiler/bounds/accesses.h"
#include "compiler/schedule/live_values.h"
#include "compiler/schedule/motion.h"

namespace weft {
namespace {

constexpr double kLongestStride = 8;  // The back end shuffles up to here, and gathers beyond.
constexpr double kPieceBytes = 16;    // Of consecutive elements, which a gather moves as one.

class Counter {
  public:
    Counter(Pipeline& pipeline, const Machine& machine, const BlockCode& code, const Loops& loops)
        : pipeline_(pipeline), algebra_(pipeline.algebra), machine_(machine), code_(code), loops_(loops) {
        if (loops.vector_axis) lane_ = code.counters[*loops.vector_axis];
    }

    BlockUsage count() {
        for (const Expr value : code_.values) visit(value);
        for (const Expr place : code_.places) count_access(place, 1, Resource::Stores);
        for (const auto& [key, run] : runs_) count_run(run);
        for (const auto& [variable, loop] : loops_of_reductions_) count_loop(loop);
        count_spills();
        usage_.nodes = values_.size();
        return usage_;
    }

  private:
    struct Scope {
        Expr variable = 0;
        double times = 1;           ///< That its body runs, for one block.
        bool is_divergent = false;  ///< Each lane has a range of its own.
    };

    /// Strided or gathered accesses to neighbouring elements, which share their instructions.
    struct Run {
        Resource kind = Resource::Loads;
        double stride = 0;  ///< 0 for a gather.
        double bytes = 0;
        double times = 0;
        double count = 0;
    };

    /// The innermost loop that some reductions share.
    struct Loop {
        double starts = 0;
        double trips = 0;
        double latency = 0;       ///< Of one step of a total, in cycles.
        double instructions = 0;  ///< In all its trips.
    };

    double registers_for(double bytes) const { return std::max(loops_.lanes * bytes / machine_.vector_bytes, 1.0); }
    bool varies(Expr expr) { return diverges(expr) || (lane_ && algebra_.depends_on(expr, *lane_)); }
    bool diverges(Expr expr) {
        return std::ranges::any_of(scopes_, [&](const Scope& scope) {
            return scope.is_divergent && algebra_.depends_on(expr, scope.variable);
        });
    }

    /// The width in which the back end computes a value.
    double bytes_in_lane(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (node.type == Type::Bool) return node.op == Op::Read ? 1 : bytes_in_lane_of_test(node);
        if (node.type == Type::Index || is_half(node.type)) return 4;
        if (is_float(node.type) || bytes_of(node.type) <= 2) return bytes_of(node.type);
        const index::Interval range = algebra_.range(expr);
        const bool is_narrow =
            range.within(index::Interval::of(Type::I16)) || range.within(index::Interval::of(Type::U16));
        return is_narrow ? 2 : bytes_of(node.type);
    }
    double bytes_in_lane_of_test(const graph::Node& test) {
        return test.operands.empty() || pipeline_[test.operands[0]].type == Type::Bool
                   ? 1
                   : bytes_in_lane(test.operands[0]);
    }

    /// What no loop's variable changes is computed before that loop.
    const Scope* innermost_scope_of(Expr expr) {
        const auto found = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                        [&](const Scope& scope) { return algebra_.depends_on(expr, scope.variable); });
        return found == scopes_.rend() ? nullptr : &*found;
    }

    void visit(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (values_.contains(expr) || (node.operands.empty() && node.op != Op::Read)) return;
        if (node.type == Type::Index && algebra_.is_exact(expr)) return;
        if (node.op == Op::Reduce) return visit_reduction(expr);
        for (const Expr operand : node.operands) visit(operand);
        const Scope* scope = innermost_scope_of(expr);
        const double times = scope != nullptr ? scope->times : 1;
        if (!varies(expr)) {
            Usage& usage = scope == nullptr && loops_.vector_axis ? usage_.per_row : usage_.each;
            usage[Resource::Scalars] += times * cost_of_operation(pipeline_, node);
            if (node.op == Op::Read && scope != nullptr) note_stream(expr, *scope, 1);
            return record(expr, 0, times);
        }
        const double registers = registers_for(bytes_in_lane(expr));
        if (node.op == Op::Read) {
            count_access(expr, times, Resource::Loads);
            note_stream(expr, scope != nullptr ? *scope : Scope{*lane_}, loops_.lanes);
        } else {
            count_operation(node, registers, times);
        }
        record(expr, node.type == Type::Bool && machine_.masks_operations ? 0 : registers, times);
    }

    void count_operation(const graph::Node& node, double registers, double times) {
        if (uses_divider(pipeline_, node)) {
            const double share = std::max(1.0 * loops_.lanes * bytes_of(node.type) / machine_.vector_bytes, 0.25);
            usage_.each[Resource::Divisions] += times * share;
        } else if (!node.is_fusible() && node.op != Op::Tuple && node.op != Op::If && node.op != Op::Bitcast) {
            usage_.each[Resource::Operations] += times * registers * std::ceil(cost_of_operation(pipeline_, node));
        }
    }

    void record(Expr expr, double registers, double times) {
        values_.add(expr, pipeline_[expr].operands, {registers, times, totals_});
    }

    /// A team takes whole rounds, and then the rest under a mask.
    double rounds_of(double length) const {
        const double whole = std::floor(length / loops_.lanes);
        return whole + (whole * loops_.lanes < length ? 3 : 0);
    }

    void visit_reduction(Expr reduce) {
        const graph::Node& node = pipeline_[reduce];
        const std::vector<graph::Range> ranges = node.ranges();
        const bool is_shared = loops_.is_teamed() && scopes_.empty();
        const double outside = scopes_.empty() ? 1 : scopes_.back().times;
        if (is_shared) lane_ = ranges.back().variable;
        double starts = outside;
        double times = outside;
        for (const graph::Range& range : ranges) {
            const double length = estimate_trips(pipeline_, loops_.stage, {range});
            starts = times;
            times *= is_shared && &range == &ranges.back() ? rounds_of(length) : length;
            scopes_.push_back({range.variable, times, !is_shared && (varies(range.begin) || varies(range.end))});
        }
        const Type term = pipeline_[node.operands[0]].type;
        const bool is_search = node.reduction() >= graph::Reduction::ArgMin;
        const bool is_vector = is_shared || varies(reduce);
        const double registers = is_vector ? registers_for(std::max(bytes_of(term), is_search ? 4 : 1)) : 0;
        const double held = registers * (is_search ? 2 : 1) * static_cast<double>(code_.places.size());

        const auto instructions = [&] { return usage_.each[Resource::Operations] + usage_.each[Resource::Loads]; };
        const double before = instructions();
        totals_ += held;
        visit(node.operands[0]);
        totals_ -= held;
        usage_.each[is_vector ? Resource::Operations : Resource::Scalars] +=
            times * std::max(registers, 1.0) * (is_search ? 3 : 1);
        // Neighbours whose ranges begin alike share a loop.
        Loop& loop = loops_of_reductions_[{ranges[0].begin, ranges.back().end, scopes_.size()}];
        loop = {starts, times, is_float(term) || is_search ? 4.0 : 1.0, loop.instructions + instructions() - before};

        scopes_.resize(scopes_.size() - ranges.size());
        if (is_shared) {
            usage_.each[Resource::Joins] += is_search ? 2 : 1;
            usage_.each[Resource::Operations] += registers;
            lane_.reset();
        }
        record(reduce, is_shared ? 0 : registers, outside);
    }

    void count_loop(const Loop& loop) {
        constexpr double kOverlappingTrips = 64;  // Shorter loops run beside the next vector's.
        usage_.each[Resource::Loops] += loop.starts;
        usage_.each[Resource::Scalars] += loop.trips;
        usage_.each[Resource::Stalls] += std::max(loop.trips * loop.latency - loop.instructions / 2, 0.0) *
                                         std::min(loop.trips / loop.starts / kOverlappingTrips, 1.0);
    }

    void count_access(Expr access, double times, Resource kind) {
        const double bytes = bytes_of(pipeline_[access].type);
        if (!varies(access)) {
            usage_.each[Resource::Scalars] += times;
            return;
        }
        Motion motion = motion_of(pipeline_, access, lane_);
        if (diverges(access)) motion.chosen_bytes = INFINITY;
        const double stride = std::abs(motion.stride);
        const double registers = registers_for(bytes);
        const double tables = motion.chosen_bytes / machine_.vector_bytes;
        if (tables > 0 && tables <= (bytes < 4 ? 16 : 4)) {
            usage_.each[Resource::Shuffles] += times * registers_for(std::max(bytes, 2.0)) * std::ceil(tables);
        } else if (tables == 0 && ((stride <= 1 && !(motion.is_clamped && motion.stride < 0)) ||
                                   (code_.is_flat && loops_.vector_axis && stride == code_.block.back()))) {
            const bool is_packed = motion.is_bent && loops_.run > 1;
            usage_.each[kind] += times * registers / (is_packed ? loops_.run : 1);
            if ((motion.is_bent && !is_packed) || motion.stride < 0)
                usage_.each[Resource::Shuffles] += times * registers * (motion.is_clamped ? 3 : 1);
        } else {
            const bool is_strided = tables == 0 && stride <= kLongestStride && !motion.is_bent;
            const double span = is_strided ? stride : kLineBytes / bytes;
            Run& run = runs_[{kind, motion.moving_part, std::floor(motion.constant / span)}];
            run = {kind, is_strided ? stride : 0, bytes, times, run.count + 1};
        }
    }

    void count_run(const Run& run) {
        const double registers = registers_for(run.bytes) * run.times;
        const double bytes = run.count * run.bytes;
        if (run.stride > 0) {
            usage_.each[run.kind] += registers * run.stride;
            // Bytes cross a register only in pairs.
            usage_.each[Resource::Shuffles] +=
                registers_for(std::max(run.bytes, 2.0)) * run.times * run.count * (run.stride - 1);
        } else {
            const double pieces = 2 * std::floor(bytes / kPieceBytes) + std::ceil(std::fmod(bytes, kPieceBytes) / 4);
            usage_.each[Resource::Gathered] += run.times * loops_.lanes * pieces;
            if (run.count > 1) usage_.each[Resource::Shuffles] += 3 * registers_for(4) * run.times * run.count;
        }
    }

    /// Adds the bytes of a read's row, unless an earlier read has loaded them.
    void note_stream(Expr read, const Scope& scope, double lanes) {
        const double bytes = bytes_of(pipeline_[read].type);
        const Motion along = motion_of(pipeline_, read, scope.variable);
        const double width = lanes == 1 ? 1 : std::abs(motion_of(pipeline_, read, lane_).stride);
        const double vector_bytes = lanes * std::min(std::max(width, 1.0) * bytes, double{kLineBytes});
        const double array_bytes = pipeline_.estimate_points(pipeline_.region(pipeline_[read].stage()).box) * bytes;
        if (array_bytes < machine_.first_cache_bytes / 2 || along.chosen_bytes > 0 ||
            !streams_.emplace(along.moving_part, std::round(along.constant * bytes / (2 * kLineBytes))).second)
            return;
        // A window that slides loads mostly what it has loaded before.
        const double step = std::abs(along.stride) * bytes * (scope.variable == lane_ ? lanes : 1);
        usage_.streamed_bytes += scope.times * std::min(step, std::max(vector_bytes, double{kLineBytes}));
    }

    /// Where more values are live than fit, that share of the operands is reloaded.
    void count_spills() {
        const double room = machine_.vector_registers - 2;
        values_.for_each([&](const LiveValues::Value& value, double wanted) {
            if (wanted > room) usage_.each[Resource::Spills] += value.times * value.registers * (1 - room / wanted);
        });
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Machine& machine_;
    const BlockCode& code_;
    const Loops& loops_;
    std::optional<Expr> lane_;  ///< The variable that differs from lane to lane.
    BlockUsage usage_;
    std::vector<Scope> scopes_;
    double totals_ = 0;
    LiveValues values_;
    std::map<std::tuple<Resource, uint64_t, double>, Run> runs_;
    std::map<std::tuple<Expr, Expr, size_t>, Loop> loops_of_reductions_;
    std::set<std::pair<uint64_t, double>> streams_;
};

bool treats_channels_alike(Pipeline& pipeline, StageId id, Expr value) {
    const ExprList& variables = pipeline.stage(id).variables;
    if (row_axis(pipeline, id).value_or(0) + 2 != variables.size()) return false;
    return std::ranges::all_of(accesses_in(pipeline, {value}), [&](const Access& access) {
        const ExprList& at = pipeline[access.read].operands;
        return pipeline.algebra.depends_on(access.read, variables.end()[-2])
                   ? at.back() == variables.back() || (at.size() == 1 && !pipeline.algebra.is_exact(at[0]))
                   : !pipeline.algebra.depends_on(access.read, variables.back());
    });
}

}  // namespace

BlockCode::BlockCode(Pipeline& pipeline, StageId id, Expr value, const std::vector<int>& sizes)
    : counters(pipeline.stage(id).variables), block(sizes) {
    const Stage& stage = pipeline.stage(id);
    const std::vector<Point> points = typical_block(pipeline, stage, sizes);
    for (size_t axis = 0; axis < stage.rank; ++axis) {
        const ExprList& variables = pipeline.algebra.variables_of(points[0][axis].expr);
        if (!variables.empty()) counters[axis] = variables[0];
    }
    for (const Point& point : points) {
        values.push_back(at_point(pipeline, stage, value, point));
        places.push_back(pipeline.read(id, point));
    }
    values = run_windows(pipeline, std::move(values));
    is_flat = !sizes.empty() && sizes.back() > 1 && treats_channels_alike(pipeline, id, value);
}

bool uses_divider(const Pipeline& pipeline, const graph::Node& node) {
    return node.op == Op::Sqrt || node.op == Op::Rsqrt ||
           (node.op == Op::Div && is_float(node.type) && pipeline[node.operands[1]].op != Op::Const);
}

BlockUsage count_instructions(Pipeline& pipeline, const Machine& machine, const BlockCode& code, const Loops& loops) {
    return Counter(pipeline, machine, code, loops).count();
}

}  // namespace weft
