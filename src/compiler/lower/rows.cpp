#include "compiler/lower/rows.h"

#include <algorithm>
#include "compiler/analysis/data_interior.h"

namespace weft::lower {
namespace {

/// From `first` up to but not including `end`, with the last vector masked.
void masked_vectors(KernelWriter& writer, Sym first, Sym end, int lanes, FunctionRef<void(Sym)> body) {
    Pipeline& pipeline = writer.pipeline;
    writer.loop("vector", pipeline.number(0), ceil_div(end - first, lanes), 1, [&](Sym i) {
        const Sym x = writer.let("x", first + i * lanes);
        writer.lanes(lanes, min(end - x, pipeline.number(lanes)), [&](Sym lane) { body(x + lane); });
    });
}

class RowWriter {
  public:
    RowWriter(KernelWriter& writer, const Loops& loops, Expr value, const Box& box, const Step& step)
        : writer_(writer),
          pipeline_(writer.pipeline),
          loops_(loops),
          stage_(pipeline_.stage(loops.stage)),
          value_(value),
          box_(step.part_of(box)),
          blocks_(box_),
          streams_(step.streams),
          row_(loops.vector_axis.value_or(0)) {
        if (step.axis && loops.block[*step.axis] > 1) blocks_[*step.axis] = step.rows;
        std::vector<bool> may_shrink(stage_.rank);
        may_shrink[row_] = true;
        interior_ = find_interior(pipeline_, loops.stage, value, may_shrink);
        for (size_t axis = 0; axis < row_; ++axis) {
            may_shrink[axis] =
                loops.block[axis] > 1 && pipeline_.region(loops.stage).box[axis].extent().number() != loops.block[axis];
        }
        may_shrink[row_] = false;
        block_interior_ = find_interior(pipeline_, loops.stage, interior_.value, may_shrink);
        const auto own_step = pipeline_.steps.find(loops.stage);
        may_overlap_ = own_step == pipeline_.steps.end() || !own_step->second.reads_own_element;
        channels_ = may_overlap_ && !pipeline_.is_displaced(loops.stage) ? flattened_channels() : 1;

        // Part of a line may go out to memory before the rest is ready, which is far slower than not streaming.
        const bool fills_lines = loops.lanes * bytes_of(stage_.type) >= kLineBytes;
        is_streamed_ =
            fills_lines && suits_streaming(pipeline_, loops.stage) && is_dense() && has_aligned_block() && !gathers();
        if (is_streamed_) std::erase_if(streams_, [&](const Stream& stream) { return stream.stage == loops.stage; });
    }

    void write() {
        std::vector<int> steps = loops_.block;
        steps[row_] = 0;
        for_each_point(writer_, blocks_, steps, [&](const Point& first) { write_row(first); });
    }

  private:
    bool is_dense() const { return channels_ > 1 || (row_ + 1 == stage_.rank && loops_.block[row_] == 1); }

    /// A gather waits for the streaming stores before it to drain. A table of one axis is usually in registers.
    bool gathers() const {
        return std::ranges::any_of(accesses_in(pipeline_, {value_}), [&](const Access& access) {
            const ExprList& at = pipeline_[access.read].operands;
            const auto row = row_axis(pipeline_, pipeline_[access.read].stage());
            return at.size() > 1 && row && !pipeline_.algebra.is_exact(at[*row]);
        });
    }

    /// Whether a few elements at the ends of a row read backwards, for which a vector would gather.
    bool has_narrow_reflection() const {
        constexpr int64_t kWidest = 8;
        const Bounds whole = pipeline_.region(loops_.stage).box[row_];
        const Bounds inside = interior_.box[row_];
        if (pipeline_.estimate(max(inside.low - whole.low, whole.high - inside.high)) > kWidest) return false;
        const auto moves = [&](Expr expr) { return pipeline_.algebra.depends_on(expr, stage_.variables[row_]); };
        bool turns = false;
        for (const Access& access : accesses_in(pipeline_, {value_})) {
            for_each_node(pipeline_, pipeline_[access.read].operands, [&](Expr expr) {
                const graph::Node& node = pipeline_[expr];
                turns = turns || ((node.op == Op::Min || node.op == Op::Max) && pipeline_.algebra.is_exact(expr) &&
                                  std::ranges::all_of(node.operands, moves));
            });
        }
        return turns && pipeline_.estimate(inside.extent()) >= int64_t{2} * loops_.lanes;
    }

    /// One skew aligns every row of a block only if they all start at the same place in a vector.
    bool has_aligned_block() const {
        const Syms& strides = writer_.storage_of(loops_.stage).strides;
        for (size_t axis = 0; axis < row_; ++axis) {
            if (loops_.block[axis] > 1 && (strides[axis] % loops_.lanes).number().value_or(0) != 0) return false;
        }
        return true;
    }

    /// Where every access treats the channels alike, a row of pixels is just a longer row of elements.
    int flattened_channels() {
        if (row_ + 2 != stage_.rank || loops_.block[row_] > 1) return 1;
        const int channels = loops_.block.back();
        if (box_.back().extent().number() != channels || !box_.back().low.number()) return 1;
        const Sym element = pipeline_.algebra.variable("element");
        Point point = pipeline_.syms(stage_.variables);
        point[row_] = element / channels;
        point.back() = box_.back().low + element % channels;
        std::vector<Access> accesses = accesses_in(pipeline_, {at_point(pipeline_, stage_, interior_.value, point)});
        accesses.push_back({pipeline_.read(loops_.stage, point)});
        for (const StageId sibling : pipeline_[value_].op == Op::Tuple ? writer_.siblings : std::vector<StageId>())
            accesses.push_back(
                {pipeline_.read(sibling, {point.begin(), point.begin() + pipeline_.stage(sibling).rank})});
        const bool is_flat = std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
            const graph::Node& read = pipeline_[access.read];
            const Sym offset = writer_.storage_of(read.stage()).offset(pipeline_.syms(read.operands));
            const Sym rest = offset - element * offset.linear().factor_of(element.expr);
            const bool is_lookup = !pipeline_.algebra.is_exact(offset.expr) && read.operands.size() == 1;
            return is_lookup || !pipeline_.algebra.depends_on(rest.expr, element.expr);
        });
        return is_flat ? channels : 1;
    }

    void write_row(const Point& first) {
        Box block = box_;
        Syms is_whole;
        std::vector<int> steps(box_.size());
        std::vector<int> planes(box_.size(), 1);
        for (size_t axis = 0; axis < box_.size(); ++axis) {
            if (axis == row_) continue;
            block[axis] = {first[axis], first[axis] + (loops_.block[axis] - 1)};
            if (loops_.block[axis] == 1) continue;
            is_whole.insert(is_whole.end(), {box_[axis].high - block[axis].high, block[axis].low - box_[axis].low});
            // Many planes share so much that even the border computes them together.
            const bool is_kept_together = loops_.block[axis] > 4 && block[axis] == box_[axis];
            (is_kept_together ? planes : steps)[axis] = is_kept_together ? loops_.block[axis] : 1;
        }

        const Box across = interior_for(pipeline_, loops_.stage, block_interior_, block);
        for (size_t axis = 0; axis < row_; ++axis) {
            if (block_interior_.box[axis] == pipeline_.region(loops_.stage).box[axis]) continue;
            is_whole.insert(is_whole.end(), {across[axis].high - block[axis].high, block[axis].low - across[axis].low});
        }

        // The interior, in steps of one lane's block. It is left out when it is shorter than a vector.
        const Bounds row = box_[row_];
        const Bounds inside = intersection({row}, {interior_for(pipeline_, loops_.stage, interior_, block)[row_]})[0];
        const int phases = loops_.block[row_];
        const Sym low = writer_.let("low", ceil_div(inside.low, phases));
        const Sym longest = (inside.high + 1) / phases;
        const Sym end = writer_.let("end", may_overlap_ ? longest : longest - (longest - low) % loops_.lanes);
        const ir::Value has_interior = writer_.all_hold({(end - low) * channels_ - loops_.lanes});
        const auto write_middle = [&] {
            std::vector<int> single = planes;
            single[row_] = phases;
            std::vector<int> rows = steps;
            if (channels_ > 1) rows.back() = 0;
            writer_.branch(
                writer_.all_hold(is_whole),
                [&] { write_interior(block_interior_.value, first, loops_.block, low, end); },
                [&] {
                    for_each_point(writer_, intersection(block, box_), rows, [&](const Point& point) {
                        write_interior(interior_.value, point, single, low, end);
                    });
                });
        };
        const bool is_all_interior = phases == 1 && inside == row && may_overlap_;
        // A border is a few elements wide, and its clamped loads cost by the lane.
        const int border_lanes = has_narrow_reflection() ? 1 : writer_.lowering.machine.vector_bytes / 4;
        const auto write_border = [&](Sym from, Sym to) {
            for_each_point(writer_, intersection(block, box_), steps, [&](Point point) {
                masked_vectors(writer_, from, to, std::min(loops_.lanes, border_lanes), [&](Sym x) {
                    point[row_] = x;
                    write_elements(writer_, loops_.stage, value_, points_in(point, planes));
                });
            });
        };
        if (is_all_interior)
            return writer_.branch(has_interior, write_middle, [&] { write_border(row.low, row.high + 1); });

        writer_.when(has_interior, write_middle);
        // One copy of the border's code serves both ends.
        const auto cut = [&](Sym at) {
            return writer_.bind(
                "cut", writer_.builder.select(has_interior, writer_.bound(at * phases), writer_.bound(row.high + 1)));
        };
        const Sym left_end = cut(low);
        const Sym right_start = cut(end);
        writer_.loop("side", pipeline_.number(0), pipeline_.number(2), 1, [&](Sym side) {
            const Expr is_left = at_most(side, pipeline_.number(0));
            write_border(writer_.let("from", select(is_left, row.low, right_start)),
                         writer_.let("to", select(is_left, left_end, row.high + 1)));
        });
    }

    /// The first and last vectors overlap their neighbours, so that none is masked and the rest can be aligned.
    void write_interior(Expr value, const Point& first, std::vector<int> block, Sym low, Sym end) {
        const int lanes = loops_.lanes;
        const auto point_at = [&](Sym t) {
            Point point = first;
            point[row_] = channels_ > 1 ? t / channels_ : t * block[row_];
            if (channels_ > 1) point.back() = first.back() + t % channels_;
            return point;
        };
        if (channels_ > 1) block.back() = 1;
        low = low * channels_;
        end = end * channels_;
        const Sym skew =
            is_streamed_ ? writer_.storage_of(loops_.stage).offset(point_at(low)) % lanes : pipeline_.number(0);
        const Sym start = writer_.let("start", low + (-skew) % lanes);
        const Sym last = writer_.let("last", end - lanes);
        const Sym rest = (end - start) % lanes;
        const Sym zero = pipeline_.number(0);
        const Sym pass = writer_.let("pass", passes_before(first));
        // The three parts share one copy of the code, and the long one is a plain counted loop.
        writer_.loop("part", select(at_most(start, low), zero + 1, zero),
                     select(at_most(rest, zero), zero + 2, zero + 3), 1, [&](Sym part) {
                         const auto choose = [&](Sym before, Sym middle, Sym after) {
                             return writer_.let("x", select(at_most(part, zero), before,
                                                            select(at_most(part, zero + 1), middle, after)));
                         };
                         const Sym from = choose(low, start, last);
                         writer_.loop("vector", zero, choose(zero + 1, (end - start) / lanes, zero + 1), 1, [&](Sym i) {
                             write_prefetches(writer_, streams_, pass, i);
                             writer_.lanes(lanes, pipeline_.number(lanes), [&](Sym lane) {
                                 const Point point = point_at(from + i * lanes + lane);

                                 write_vector(value, points_in(point, block));
                             });
                         });
                     });
    }

    /// Takes the shorter way where no lane's data reach a border.
    void write_vector(Expr value, const std::vector<Point>& points) {
        const ExprList elements = elements_at(pipeline_, loops_.stage, value, points);
        const auto interior =
            writer_.lowering.machine.has_one_core ? std::nullopt : find_data_interior(pipeline_, elements);
        ir::Builder& builder = writer_.builder;
        const auto values_of = [&](const ExprList& exprs) {
            const KernelWriter::Scope scope(writer_);
            return writer_.values(exprs);
        };
        const auto either_way = [&](const DataInterior& simple, FunctionRef<ir::Values()> in_full) {
            const ir::Value fails = builder.op(Op::Not, {writer_.value(simple.condition)});
            const ir::Value failing = builder.emit({.op = Op::SubgroupBallot, .operands = {fails}}, {Type::U64})[0];
            return builder.if_else(builder.cast(Type::Bool, failing), in_full,
                                   [&] { return values_of(simple.values); });
        };
        const auto at_border = [&] {
            const KernelWriter::Scope scope(writer_);
            const auto exterior = find_data_exterior(pipeline_, elements);
            return exterior ? either_way(*exterior, [&] { return values_of(elements); }) : writer_.values(elements);
        };
        const ir::Values values = interior ? either_way(*interior, at_border) : writer_.values(elements);
        store_elements(writer_, loops_.stage, points, values, is_streamed_ ? ir::flag::kStreaming : 0);
    }

    /// How many rows of blocks come before this one, on the axis just outside the vectors.
    Sym passes_before(const Point& first) const {
        if (row_ == 0 || streams_.empty()) return pipeline_.number(0);
        return (first[row_ - 1] - blocks_[row_ - 1].low) / loops_.block[row_ - 1];
    }

    KernelWriter& writer_;
    Pipeline& pipeline_;
    const Loops& loops_;
    const Stage& stage_;
    Expr value_;
    Box box_;
    Box blocks_;  ///< What the loops over blocks cover: `box_`, or a little more.
    Streams streams_;
    size_t row_;
    Interior interior_;        ///< Along the row.
    Interior block_interior_;  ///< Across the rows of a block as well, so that they can share their loads.
    int channels_ = 1;
    bool is_streamed_ = false;
    bool may_overlap_ = true;  ///< An element may be computed twice.
};

}  // namespace

Box Step::part_of(Box box) const {
    if (axis) box[*axis] = intersection({box[*axis]}, {rows})[0];
    return box;
}

void write_rows(KernelWriter& writer, const Loops& loops, Expr value, const Box& box, const Step& step) {
    RowWriter(writer, loops, value, box, step).write();
}

void for_each_vector(KernelWriter& writer, const Bounds& row, int lanes, FunctionRef<void(Sym)> body) {
    Pipeline& pipeline = writer.pipeline;
    const Sym whole = writer.let("vectors", max(row.extent(), pipeline.number(0)) / lanes);
    writer.loop("vector", pipeline.number(0), whole, 1, [&](Sym i) {
        writer.lanes(lanes, pipeline.number(lanes), [&](Sym lane) { body(row.low + i * lanes + lane); });
    });
    const Sym rest = row.extent() - whole * lanes;
    writer.when(writer.all_hold({rest - 1}),
                [&] { writer.lanes(lanes, rest, [&](Sym lane) { body(row.low + whole * lanes + lane); }); });
}

}  // namespace weft::lower
