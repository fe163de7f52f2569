// One thread for each line cannot keep the memory busy. So the whole group moves a chunk of some lines through shared
// memory, with the next chunk's loads under way, and only the steps themselves are left to a thread for each line.
#include "compiler/lower/recurrences.h"

#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/scan.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/compensated_sums.h"
#include "compiler/lower/teams.h"
#include "compiler/schedule/accurate_sums.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft::lower {
namespace {

constexpr int kUnrolledSteps = 32;

class LineWalker {
  public:
    LineWalker(KernelWriter& writer, const Loops& loops, const Stage& update, const Recurrence& recurrence)
        : writer_(writer),
          builder_(writer.builder),
          pipeline_(writer.pipeline),
          id_(loops.stage),
          update_(update),
          recurrence_(recurrence),
          thread_(thread_of(writer)),
          threads_(loops.lanes),
          lines_(std::min(threads_, Recurrence::kLines)),
          is_along_rows_(recurrence.axis > recurrence.line_axis),
          is_reversed_(update.loops[0].reversed),
          is_compensated_(is_long_sum(pipeline_, id_) && find_summed_axis(pipeline_, id_, update)) {
        std::vector<Type> types;
        for (const Expr operand : recurrence.operands) types.push_back(pipeline_[operand].type);
        // The results take the place of an operand of their type.
        results_ = std::ranges::find(types, update.type) - types.begin();
        if (results_ == types.size()) types.push_back(update.type);
        int bytes = 0;
        for (const Type type : types) bytes += bytes_of(type);
        const Machine& machine = writer.lowering.machine;
        const auto room = static_cast<double>(machine.chunk_bytes - int64_t{machine.vector_bytes} * 4 * lines_);
        share_ = power_at_most(std::min<double>(loops.run, room / bytes / threads_));
        // SwiftShader has the room for more, but its compile time doubles with each guarded store.
        if (share_ > Recurrence::kShortShare) writer.lowering.relied_on |= bundle::feature::kLargeGroups;
        steps_ = share_ * threads_ / lines_;
        piece_ =
            std::min({machine.wide_accesses && machine.mixes_widths ? machine.vector_bytes / bytes_of(update.type) : 1,
                      share_, lines_});
        // Padding keeps the lines in different banks.
        pitch_ = is_along_rows_ ? steps_ + piece_ : lines_;
        for (const Type type : types)
            panels_.push_back(
                writer.add_shared("chunk", type, pipeline_.number(pitch_ * int64_t{is_along_rows_ ? lines_ : steps_})));
    }

    void walk(const Box& box) {
        std::vector<int> block(update_.rank, 1);
        block[recurrence_.axis] = 0;
        block[recurrence_.line_axis] = lines_;
        last_line_ = box[recurrence_.line_axis].high;
        for_each_point(writer_, box, block, [&](const Point& first) {
            first_ = first;
            walk_lines();
            builder_.barrier();
        });
    }

  private:
    /// Counted from the first line and the chunk's lowest step.
    struct Cell {
        Sym line;
        Sym step;
    };

    /// The `i`th of those that the thread moves.
    Cell own_cell(int i) const {
        const int across = (is_along_rows_ ? steps_ : lines_) / piece_;
        const Sym number = thread_ + int64_t{i / piece_} * threads_;
        const Sym fast = number % across * piece_ + i % piece_;
        return is_along_rows_ ? Cell{number / across, fast} : Cell{fast, number / across};
    }

    ir::Value offset_of(const Cell& cell) {
        return writer_.offset(is_along_rows_ ? cell.line * pitch_ + cell.step : cell.step * pitch_ + cell.line);
    }

    Point point_of(const Cell& cell, Sym origin) const {
        Point point = first_;
        point[recurrence_.line_axis] = point[recurrence_.line_axis] + cell.line;
        point[recurrence_.axis] = origin + cell.step;
        return point;
    }

    ir::Value exists(const Point& low, const Point& high) {
        const size_t axis = recurrence_.axis;
        return writer_.all_hold({last_line_ - high[recurrence_.line_axis], low[axis] - recurrence_.range.low,
                                 recurrence_.range.high - high[axis]});
    }

    ir::Value is_whole(Sym origin) {
        const Sym zero = pipeline_.number(0);
        return exists(point_of({zero, zero}, origin), point_of({zero + (lines_ - 1), zero + (steps_ - 1)}, origin));
    }

    Expr at(Expr expr, const Point& point) {
        index::Substitution substitution;
        for (size_t axis = 0; axis < update_.rank; ++axis) substitution[update_.site[axis]] = point[axis].expr;
        return pipeline_.algebra.substitute(expr, substitution);
    }

    /// The operands of the thread's cells, or of the nearest ones that exist.
    ir::Values fetch(Sym origin) {
        const auto read = [&](bool clamps) {
            const KernelWriter::Scope scope(writer_);
            ExprList operands;
            for (int i = 0; i < share_; ++i) {
                Point point = point_of(own_cell(i), origin);
                if (clamps) {
                    Sym& step = point[recurrence_.axis];
                    step = max(min(step, recurrence_.range.high), recurrence_.range.low);
                    point[recurrence_.line_axis] = min(point[recurrence_.line_axis], last_line_);
                }
                for (const Expr operand : recurrence_.operands) operands.push_back(at(operand, point));
            }
            return writer_.values(operands);
        };
        return builder_.if_else(is_whole(origin), [&] { return read(false); }, [&] { return read(true); });
    }

    /// Takes some steps along the thread's line, in this order, and returns the last few results, newest first.
    ir::Values take_steps(Sym origin, const Syms& steps, ir::Values latest) {
        const ir::Value always = builder_.boolean(true);
        std::vector<ir::Values> operands;
        for (const Sym step : steps) {
            ir::Values& loaded = operands.emplace_back();
            for (size_t i = 0; i < recurrence_.operands.size(); ++i)
                loaded.push_back(builder_.load(panels_[i], offset_of({thread_, step}), always));
        }
        for (size_t i = 0; i < steps.size(); ++i) {
            const KernelWriter::Scope scope(writer_);
            const Point point = point_of({thread_, steps[i]}, origin);
            const auto give = [&](const ExprList& exprs, const ir::Values& values) {
                for (size_t k = 0; k < exprs.size(); ++k) writer_.define(at(exprs[k], point), values[k]);
            };
            give(recurrence_.operands, operands[i]);
            give(recurrence_.earlier, latest);
            if (is_compensated_) {
                const SplitSum sum = add_step(writer_, {latest[0], latest[1]}, at(update_.value, point),
                                              at(recurrence_.earlier[0], point));
                latest = {sum.high, sum.low};
            } else {
                latest.pop_back();
                latest.insert(latest.begin(), writer_.value(at(update_.value, point)));
            }
            builder_.store(panels_[results_], offset_of({thread_, steps[i]}), always, latest[0]);
        }
        return latest;
    }

    ir::Values work_through(Sym origin, const ir::Values& latest) {
        const auto in_runs = [&](Sym low, Sym count, int run) {
            const KernelWriter::Scope scope(writer_);
            return writer_.carry(pipeline_.number(0), count, 1, latest, [&](Sym turn, const ir::Values& carried) {
                Syms steps;
                for (int i = 0; i < run; ++i)
                    steps.push_back(low + (is_reversed_ ? (count - turn) * run - 1 - i : turn * run + i));
                return take_steps(origin, steps, carried);
            });
        };
        const Sym zero = pipeline_.number(0);
        const int run = std::min(steps_, kUnrolledSteps);
        const Sym low = writer_.let("low", max(recurrence_.range.low - origin, zero));
        const Sym count = writer_.let("count", min(recurrence_.range.high - origin, zero + (steps_ - 1)) + 1 - low);
        return builder_.if_else(
            writer_.all_hold({count - steps_}), [&] { return in_runs(zero, zero + steps_ / run, run); },
            [&] { return in_runs(low, count, 1); });
    }

    void store_results(Sym origin) {
        const ir::Value always = builder_.boolean(true);
        const auto store = [&](bool checks) {
            for (int i = 0; i < share_; ++i) {
                const Point point = point_of(own_cell(i), origin);
                writer_.when(checks ? exists(point, point) : always, [&] {
                    writer_.store(id_, point, builder_.load(panels_[results_], offset_of(own_cell(i)), always));
                });
            }
        };
        writer_.branch(is_whole(origin), [&] { store(false); }, [&] { store(true); });
    }

    void walk_lines() {
        // Chunks start at multiples of their length, where accesses can be wide.
        const Bounds& range = recurrence_.range;
        const Sym lowest = writer_.let("chunk", range.low / steps_);
        const Sym highest = writer_.let("chunk", range.high / steps_);
        const auto origin_of = [&](Sym turn) { return (is_reversed_ ? highest - turn : lowest + turn) * steps_; };

        const Sym zero = pipeline_.number(0);
        Point start = first_;
        start[recurrence_.line_axis] = min(first_[recurrence_.line_axis] + thread_ % lines_, last_line_);
        start[recurrence_.axis] = is_reversed_ ? range.high : range.low;
        ir::Values initial = fetch(origin_of(zero));
        const auto fetched = std::ssize(initial);
        for (const Expr read : recurrence_.earlier) initial.push_back(writer_.value(at(read, start)));
        if (is_compensated_) initial.push_back(builder_.real(update_.type, 0));

        writer_.carry(zero, highest + 1 - lowest, 1, initial, [&](Sym turn, const ir::Values& carried) {
            const size_t count = recurrence_.operands.size();
            for (size_t i = 0; i < share_ * count; ++i)
                builder_.store(panels_[i % count], offset_of(own_cell(static_cast<int>(i / count))),
                               builder_.boolean(true), carried[i]);
            builder_.barrier();
            ir::Values before(carried.begin(), carried.begin() + fetched);
            const auto fetch_next = [&] {
                const KernelWriter::Scope scope(writer_);
                return fetch(origin_of(turn + 1));
            };
            ir::Values next =
                builder_.if_else(writer_.all_hold({highest - lowest - turn - 1}), fetch_next, [&] { return before; });
            ir::Values latest(carried.begin() + fetched, carried.end());
            const auto work = [&] {
                const KernelWriter::Scope scope(writer_);
                return work_through(origin_of(turn), latest);
            };
            const ir::Value has_line =
                writer_.all_hold({-thread_ + (lines_ - 1), last_line_ - first_[recurrence_.line_axis] - thread_});
            for (const ir::Value value : builder_.if_else(has_line, work, [&] { return latest; }))
                next.push_back(value);
            builder_.barrier();
            store_results(origin_of(turn));
            return next;
        });
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    StageId id_;
    const Stage& update_;
    const Recurrence& recurrence_;
    Sym thread_;
    int threads_;
    int lines_;
    bool is_along_rows_;
    bool is_reversed_;
    bool is_compensated_;  ///< A long running sum hands on its remainder, after its result.
    int share_ = 1;        ///< A thread's cells in a chunk.
    int piece_ = 1;        ///< Of those, how many are neighbours in memory.
    int steps_ = 1;        ///< In a chunk.
    int pitch_ = 1;
    std::vector<ir::BufferId> panels_;  ///< One for each operand, and perhaps one more for the results.
    size_t results_ = 0;

    Point first_;  ///< On the first of the lines being walked.
    Sym last_line_;
};

}  // namespace

void write_recurrence(KernelWriter& writer, const Loops& loops, const Stage& update, const Recurrence& recurrence,
                      const Box& box) {
    writer.when(writer.all_hold({recurrence.range.extent() - 1}),
                [&] { LineWalker(writer, loops, update, recurrence).walk(box); });
}

}  // namespace weft::lower
