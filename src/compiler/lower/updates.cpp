#include "compiler/lower/updates.h"

#include <algorithm>
#include "compiler/lower/compensated_sums.h"

namespace weft::lower {
namespace {

/// The update, with its outermost loop at one step.
Stage peel(Pipeline& pipeline, Stage update, Sym step) {
    index::Substitution substitution = {{update.loops[0].variable, step.expr}};
    update.loops.erase(update.loops.begin());
    for (Expr* expr : expressions_of(update)) *expr = pipeline.algebra.substitute(*expr, substitution);
    return update;
}

/// `first` and `last` are inclusive.
void walk(KernelWriter& writer, Sym first, Sym last, bool reversed, FunctionRef<void(Sym)> body) {
    writer.loop("u", first, last + 1, 1, [&](Sym i) { body(reversed ? first + (last - i) : i); });
}

Assignment assignment_at(Pipeline& pipeline, const Stage& step, const Point& point) {
    Assignment made{.value = at_point(pipeline, step, step.value, point)};
    for (const Expr place : step.site) made.site.push_back(pipeline.sym(at_point(pipeline, step, place, point)));
    return made;
}

bool may_meet(const Point& a, const Point& b) {
    return std::ranges::equal(a, b, [](Sym x, Sym y) { return (x - y).number().value_or(0) == 0; });
}

/// Restates a list of assignments so that all their loads may come first. Fails if it cannot tell whether a read
/// sees an earlier one.
bool forward_values(Pipeline& pipeline, StageId id, std::vector<Assignment>& assignments) {
    bool is_clear = true;
    for (auto later = assignments.begin(); later != assignments.end(); ++later) {
        ExprList site;
        for (const Sym place : later->site) site.push_back(place.expr);
        for (const Access& access : accesses_in(pipeline, site))
            is_clear = is_clear && pipeline[access.read].stage() != id;
        // Forwarded into a loop or a guarded arm, each step would hold a copy of all those before it.
        const auto is_enclosed = [&](const Access& access) {
            return pipeline[access.read].stage() == id && !(access.ranges.empty() && access.conditions.empty());
        };
        if (std::ranges::any_of(accesses_in(pipeline, {later->value}), is_enclosed)) return false;
        index::Substitution memo;
        later->value = transform(pipeline, later->value, memo, [&](Expr expr) {
            if (pipeline[expr].op != Op::Read || pipeline[expr].stage() != id) return expr;
            const Point read = pipeline.syms(pipeline[expr].operands);
            for (auto earlier = std::make_reverse_iterator(later); earlier != assignments.rend(); ++earlier) {
                if (read == earlier->site) return earlier->value;
                is_clear = is_clear && !may_meet(read, earlier->site);
            }
            return expr;
        });
    }
    return is_clear;
}

class UpdateWriter {
  public:
    UpdateWriter(KernelWriter& writer, StageId id, const std::vector<Point>& points, int run)
        : writer_(writer), pipeline_(writer.pipeline), id_(id), points_(points), run_(run) {
        if (pipeline_.remainders.contains(id)) sums_.emplace(writer, id);
    }

    void write(const Stage& update) {
        if (update.loops.empty()) return void(write_steps({update}));
        const bool reversed = update.loops[0].reversed;
        const Sym begin = pipeline_.sym(at_point(pipeline_, update, update.loops[0].begin, points_[0]));
        const Sym end = pipeline_.sym(at_point(pipeline_, update, update.loops[0].end, points_[0]));
        const auto one_step = [&](Sym step) { write(peel(pipeline_, update, step)); };
        if (update.loops.size() > 1) return walk(writer_, begin, end - 1, reversed, one_step);

        const int run =
            static_cast<int>(std::min<int64_t>(run_, std::max<int64_t>(pipeline_.algebra.upper_bound(end - begin), 1)));
        const auto steps_of = [&](Sym chunk) {
            std::vector<Stage> steps;
            for (int i = 0; i < run; ++i)
                steps.push_back(peel(pipeline_, update, chunk * run + (reversed ? run - 1 - i : i)));
            return steps;
        };
        if (run == 1) return walk(writer_, begin, end - 1, reversed, one_step);
        const bool is_forwarded =
            (!sums_ || sums_->is_running()) && can_forward(steps_of(pipeline_.algebra.variable("chunk")));
        const auto write_run = [&](Sym chunk) {
            if (is_forwarded && writer_.lowering.machine.prefetches) prefetch(steps_of(chunk + (reversed ? -2 : 2)));
            if (is_forwarded) return void(write_steps(steps_of(chunk)));
            for (const Stage& step : steps_of(chunk)) write_steps({step});
        };
        const auto write_runs = [&](Sym first, Sym last) {
            if (!is_forwarded || writer_.lowering.machine.is_gpu)
                return walk(writer_, first, last, reversed, write_run);
            writer_.when(writer_.all_hold({last - first}), [&] {
                carry_runs(last + 1 - first, [&](Sym turn) { return steps_of(reversed ? last - turn : first + turn); });
            });
        };

        // Whole runs start at multiples of their length, where accesses can be wide. The odd steps come on each side.
        // Nothing is rounded up past `end`, where it could overflow.
        const Sym end_chunk = writer_.let("chunk", end / run);
        const Sym first_chunk =
            writer_.let("chunk", min(begin / run + min(begin % run, pipeline_.number(1)), end_chunk));
        const bool is_whole = (begin % run).number() == 0 && (end % run).number() == 0;
        writer_.loop("side", pipeline_.number(0), pipeline_.number(is_whole ? 1 : 2), 1, [&](Sym side) {
            const Expr is_first = at_most(side, pipeline_.number(0));
            const Expr is_low = reversed ? pipeline_.algebra.op(Op::Not, {is_first}) : is_first;
            if (!is_whole)
                walk(writer_, select(is_low, begin, max(end_chunk * run, begin)),
                     select(is_low, first_chunk * run, end) - 1, reversed, one_step);
            writer_.when(writer_.value(is_first), [&] { write_runs(first_chunk, end_chunk - 1); });
        });
    }

  private:
    std::vector<Assignment> assignments_of(const std::vector<Stage>& steps, const Point& point) {
        std::vector<Assignment> assignments;
        for (const Stage& step : steps) assignments.push_back(assignment_at(pipeline_, step, point));
        return assignments;
    }

    /// A recurrence leaves a GPU few threads, so each must have more on its way than its registers hold.
    void prefetch(const std::vector<Stage>& steps) {
        std::vector<Sym> fetched;
        for (const Assignment& assignment : assignments_of(steps, points_[0])) {
            for (const Access& access : accesses_in(pipeline_, {assignment.value})) {
                const graph::Node& read = pipeline_[access.read];
                const Sym offset = writer_.storage_of(read.stage()).offset(pipeline_.syms(read.operands));
                const auto shares_line = [&](Sym other) {
                    return std::abs((offset - other).number().value_or(kGpuLineBytes)) * bytes_of(read.type) <
                           kGpuLineBytes;
                };
                if (!writer_.lowering.arrays.contains(pipeline_.owner_of(read.stage())) || !access.ranges.empty())
                    continue;
                if (!pipeline_.algebra.is_exact(offset.expr) ||
                    std::any_of(fetched.begin(), fetched.end(), shares_line))
                    continue;
                fetched.push_back(offset);
                writer_.prefetch(read.stage(), writer_.offset(offset));
            }
        }
    }

    bool can_forward(const std::vector<Stage>& steps) {
        std::vector<Assignment> assignments = assignments_of(steps, points_[0]);
        return forward_values(pipeline_, id_, assignments);
    }

    /// The steps of one run whose results the next reads.
    std::vector<size_t> handed_on(const std::vector<Stage>& run, const std::vector<Stage>& next) {
        const std::vector<Assignment> earlier = assignments_of(run, points_[0]);
        std::vector<Assignment> later = assignments_of(next, points_[0]);
        forward_values(pipeline_, id_, later);
        ExprList values;
        for (const Assignment& assignment : later) values.push_back(assignment.value);
        const std::vector<Access> accesses = accesses_in(pipeline_, values);
        std::vector<size_t> found;
        for (auto step = earlier.begin(); step != earlier.end(); ++step) {
            const bool is_read = std::ranges::count(accesses, pipeline_.read(id_, step->site), &Access::read) > 0;
            const auto may_replace = [&](const Assignment& other) { return may_meet(step->site, other.site); };
            if (is_read && std::none_of(step + 1, earlier.end(), may_replace)) found.push_back(step - earlier.begin());
        }
        return found;
    }

    /// Hands results from run to run in registers: a CPU's vector would wait long for what it has just scattered.
    void carry_runs(Sym count, FunctionRef<std::vector<Stage>(Sym turn)> run_at) {
        const Sym any = pipeline_.algebra.variable("turn");
        const std::vector<size_t> carried = handed_on(run_at(any - 1), run_at(any));
        const auto reads_before = [&](Sym turn) {
            const std::vector<Stage> steps = run_at(turn - 1);
            ExprList reads;
            for (const Point& point : points_) {
                for (const size_t step : carried)
                    reads.push_back(pipeline_.read(id_, assignment_at(pipeline_, steps[step], point).site));
            }
            return reads;
        };
        const Sym zero = pipeline_.number(0);
        const ir::Values initial = [&] {
            const KernelWriter::Scope scope(writer_);
            return writer_.values(reads_before(zero));
        }();
        writer_.carry(zero, count, 1, initial, [&](Sym turn, const ir::Values& held) {
            const ExprList reads = reads_before(turn);
            for (size_t i = 0; i < reads.size(); ++i) writer_.define(reads[i], held[i]);
            const std::vector<Stage> steps = run_at(turn);
            const ir::Values results = write_steps(steps);
            ir::Values next;
            for (size_t point = 0; point < points_.size(); ++point) {
                for (const size_t step : carried) next.push_back(results[point * steps.size() + step]);
            }
            return next;
        });
    }

    /// Returns what it stored, point by point.
    ir::Values write_steps(const std::vector<Stage>& steps) {
        const KernelWriter::Scope scope(writer_);
        if (sums_) {
            std::vector<std::vector<Assignment>> lines;
            for (const Point& point : points_) lines.push_back(assignments_of(steps, point));
            return sums_->write(lines);
        }
        std::vector<Assignment> all;
        for (const Point& point : points_) {
            std::vector<Assignment> assignments = assignments_of(steps, point);
            forward_values(pipeline_, id_, assignments);
            all.insert(all.end(), assignments.begin(), assignments.end());
        }
        ExprList exprs;
        for (const Assignment& assignment : all) exprs.push_back(assignment.value);
        ir::Values values = writer_.values(exprs);
        for (size_t i = 0; i < all.size(); ++i) writer_.store(id_, all[i].site, values[i], own_elements_flag(writer_));
        return values;
    }

    KernelWriter& writer_;
    Pipeline& pipeline_;
    StageId id_;
    const std::vector<Point>& points_;
    int run_;
    std::optional<CompensatedSums> sums_;
};

}  // namespace

bool loops_are_uniform(Pipeline& pipeline, const Stage& update) {
    return std::all_of(update.loops.begin(), update.loops.end(), [&](const graph::Range& loop) {
        return std::none_of(update.variables.begin(), update.variables.end(), [&](Expr variable) {
            return pipeline.algebra.depends_on(loop.begin, variable) || pipeline.algebra.depends_on(loop.end, variable);
        });
    });
}

void write_update(KernelWriter& writer, StageId id, const Stage& update, const std::vector<Point>& points, int run) {
    if (loops_are_uniform(writer.pipeline, update)) return UpdateWriter(writer, id, points, run).write(update);
    for (const Point& point : points) UpdateWriter(writer, id, {point}, run).write(update);
}

void for_each_counting_step(KernelWriter& writer, const Stage& line, Expr counts,
                            FunctionRef<void(const Stage&)> body) {
    constexpr int kLanes = 16;
    Pipeline& pipeline = writer.pipeline;
    ir::Builder& builder = writer.builder;
    const graph::Range& loop = line.loops[0];
    if (loop.reversed) return for_each_step(writer, line, body);
    const Sym begin = pipeline.sym(loop.begin);
    const Sym length = writer.let("length", max(pipeline.sym(loop.end), begin) - begin);
    writer.loop("chunk", pipeline.number(0), (length - 1) / kLanes + 1, 1, [&](Sym chunk) {
        const Sym first = begin + chunk * kLanes;
        const auto ballot = [&](Sym lane) {
            index::Substitution at = {{loop.variable, (first + lane).expr}};
            const ir::Value holds = writer.value(pipeline.algebra.substitute(counts, at));
            return ir::Values{builder.emit({.op = Op::SubgroupBallot, .operands = {holds}}, {Type::U64})[0]};
        };
        const ir::Value bits = builder.cast(
            Type::I32, writer.lanes_yielding(kLanes, min(length - chunk * kLanes, pipeline.number(kLanes)), ballot)[0]);
        const Sym count = writer.bind("count", builder.op(Op::Popcount, {bits}), {0, kLanes});
        writer.carry(pipeline.number(0), count, 1, {bits}, [&](Sym, const ir::Values& left) {
            const ir::Value less = builder.op(Op::Sub, {left[0], builder.i32(1)});
            const ir::Value below = builder.op(Op::And, {less, builder.op(Op::Not, {left[0]})});
            body(peel(pipeline, line, first + writer.bind("lane", builder.op(Op::Popcount, {below}), {0, kLanes - 1})));
            return ir::Values{builder.op(Op::And, {left[0], less})};
        });
    });
}

void for_each_step(KernelWriter& writer, const Stage& update, FunctionRef<void(const Stage&)> body, size_t loops_left) {
    if (update.loops.size() == loops_left) return body(update);
    Pipeline& pipeline = writer.pipeline;
    const graph::Range& loop = update.loops[0];
    walk(writer, pipeline.sym(loop.begin), pipeline.sym(loop.end) - 1, loop.reversed,
         [&](Sym step) { for_each_step(writer, peel(pipeline, update, step), body, loops_left); });
}

}  // namespace weft::lower
