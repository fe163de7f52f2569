#include "compiler/lower/updates.h"

#include <algorithm>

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

struct Assignment {
    Point site;
    Expr value = 0;
};

Assignment assignment_at(Pipeline& pipeline, const Stage& step, const Point& point) {
    Assignment made{.value = at_point(pipeline, step, step.value, point)};
    for (const Expr place : step.site) made.site.push_back(pipeline.sym(at_point(pipeline, step, place, point)));
    return made;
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
        index::Substitution memo;
        later->value = transform(pipeline, later->value, memo, [&](Expr expr) {
            if (pipeline[expr].op != Op::Read || pipeline[expr].stage() != id) return expr;
            const Point read = pipeline.syms(pipeline[expr].operands);
            for (auto earlier = std::make_reverse_iterator(later); earlier != assignments.rend(); ++earlier) {
                if (read == earlier->site) return earlier->value;
                const auto may_match = [](Sym a, Sym b) { return (a - b).number().value_or(0) == 0; };
                is_clear = is_clear && !std::equal(read.begin(), read.end(), earlier->site.begin(), may_match);
            }
            return expr;
        });
    }
    return is_clear;
}

class UpdateWriter {
  public:
    UpdateWriter(KernelWriter& writer, StageId id, const std::vector<Point>& points, int run)
        : writer_(writer), pipeline_(writer.pipeline), id_(id), points_(points), run_(run) {}

    void write(const Stage& update) {
        if (update.loops.empty()) return write_steps({update});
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
        const bool is_forwarded = can_forward(steps_of(pipeline_.algebra.variable("chunk")));
        const auto write_run = [&](Sym chunk) {
            if (is_forwarded && writer_.lowering.machine.prefetches) prefetch(steps_of(chunk + (reversed ? -2 : 2)));
            if (is_forwarded) return write_steps(steps_of(chunk));
            for (const Stage& step : steps_of(chunk)) write_steps({step});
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
            writer_.when(writer_.value(is_first),
                         [&] { walk(writer_, first_chunk, end_chunk - 1, reversed, write_run); });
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

    void write_steps(const std::vector<Stage>& steps) {
        const KernelWriter::Scope scope(writer_);
        std::vector<Assignment> all;
        for (const Point& point : points_) {
            std::vector<Assignment> assignments = assignments_of(steps, point);
            forward_values(pipeline_, id_, assignments);
            all.insert(all.end(), assignments.begin(), assignments.end());
        }
        ExprList exprs;
        for (const Assignment& assignment : all) exprs.push_back(assignment.value);
        const ir::Values values = writer_.values(exprs);
        for (size_t i = 0; i < all.size(); ++i) writer_.store(id_, all[i].site, values[i]);
    }

    KernelWriter& writer_;
    Pipeline& pipeline_;
    StageId id_;
    const std::vector<Point>& points_;
    int run_;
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

void for_each_step(KernelWriter& writer, const Stage& update, FunctionRef<void(const Stage&)> body) {
    if (update.loops.empty()) return body(update);
    Pipeline& pipeline = writer.pipeline;
    const graph::Range& loop = update.loops[0];
    walk(writer, pipeline.sym(loop.begin), pipeline.sym(loop.end) - 1, loop.reversed,
         [&](Sym step) { for_each_step(writer, peel(pipeline, update, step), body); });
}

}  // namespace weft::lower
