#include <cmath>

#include "compiler/bounds/accesses.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/long_sums.h"
#include "compiler/lower/products/cpu_contraction.h"
#include "compiler/lower/products/packed_terms.h"
#include "compiler/lower/products/products.h"
#include "compiler/lower/products/short_ranges.h"
#include "compiler/lower/rows.h"
#include "compiler/lower/teams.h"

namespace weft::lower {
namespace {

using Area = CpuContraction::Area;
using Shape = CpuContraction::Shape;

/// Each step first computes the exponents of all the rows. Maxima and sums are kept by lane, and joined when needed.
class RunningRows {
  public:
    RunningRows(KernelWriter& writer, const Product& product, const RunningMaximum& running, const Shape& shape)
        : writer_(writer),
          builder_(writer.builder),
          pipeline_(writer.pipeline),
          outer_(product.contraction),
          running_(running),
          shape_(shape),
          exponents_(per_row("exponents", shape.depth)),
          maxima_(per_row("maxima", shape.lanes)),
          peaks_(per_row("peaks", 1)),
          factors_(per_row("factors", 1)) {
        while (sums_.size() < running.sums.size()) {
            sums_.push_back(per_row("sums", shape.lanes));
            earlier_sums_.push_back(per_row("earlier_sums", shape.lanes));
        }
        if (!running.inner) return;
        Shape inner = shape;
        inner.depth *= 2;
        inner.most_vectors = ceil_div(pipeline_.number(shape.depth), shape.lanes);
        inner_.emplace(writer, *running.inner, inner);
    }

    void write(CpuContraction& contraction, Area area, CpuContraction::Finish finish) {
        const Place last_row = area.rows.place(area.rows.count(pipeline_) - 1, area.batch);
        area.range.high = writer_.let("end", unmasked_end(pipeline_, running_, area.range, last_row)) - 1;
        const auto start = [&] { clear(area); };
        const auto start_step = [&](Bounds step) { write_exponents(area, step); };
        const auto start_row = [&](Sym row) { return raise_peak(row); };
        const auto define = [&](const Place& place, Sym row, Sym k, ir::Value shift) { weigh(place, row, k, shift); };
        const auto factor = [&](Sym row) { return factors_.load(row); };
        const CpuContraction::Weights weights{start, start_step, start_row, define, factor};
        const auto finish_with_sums = [&](const Place& place, Sym row, Sym lane, ir::Value total) {
            writer_.define(running_.peak, peaks_.load(row));
            for (size_t i = 0; i < sums_.size(); ++i) writer_.define(running_.sums[i].total, joined_sum(i, row));
            finish(place, row, lane, total);
        };
        contraction.write(area, finish_with_sums, &weights);
    }

  private:
    LocalArray per_row(const char* name, int count) {
        return {writer_, name, Type::F32, round_up(shape_.most_rows, shape_.rows) * count};
    }

    /// Some lanes may be idle here, so the parts are added one by one.
    ir::Value joined_sum(size_t which, Sym row) {
        const auto of_lane = [&](int lane) {
            const Sym own = row * shape_.lanes + lane;
            return builder_.op(Op::Add, {earlier_sums_[which].load(own), sums_[which].load(own)});
        };
        ir::Value total = of_lane(0);
        for (int i = 1; i < shape_.lanes; ++i) total = builder_.op(Op::Add, {total, of_lane(i)});
        return total;
    }

    void clear(const Area& area) {
        const ir::Value lowest = builder_.real(Type::F32, -INFINITY);
        writer_.loop("row", pipeline_.number(0), round_up(area.rows.count(pipeline_), shape_.rows), 1, [&](Sym row) {
            peaks_.store(row, lowest);
            factors_.store(row, builder_.real(Type::F32, 0));
            writer_.lanes(shape_.lanes, pipeline_.number(shape_.lanes), [&](Sym lane) {
                maxima_.store(row * shape_.lanes + lane, lowest);
                for (const auto* arrays : {&sums_, &earlier_sums_}) {
                    for (const LocalArray& sums : *arrays)
                        sums.store(row * shape_.lanes + lane, builder_.real(Type::F32, 0));
                }
            });
        });
    }

    void write_exponents(const Area& area, const Bounds& step) {
        const Expr variable = outer_.ranges[0].variable;
        const auto keep = [&](const Place& place, Sym row, Sym lane) {
            const ir::Value exponent = writer_.value(at(pipeline_, running_.exponent, place));
            const Sym own = row * shape_.lanes + lane;
            exponents_.store(row * shape_.depth + pipeline_.sym(place.at(variable)) - step.low, exponent);
            maxima_.store(own, builder_.op(Op::Max, {exponent, maxima_.load(own)}));
        };
        if (inner_ && running_.inner) {
            const Area scores{area.batch, area.rows, {}, step, inner_range(pipeline_, *running_.inner, area.batch)};
            return inner_->write(scores, [&](const Place& place, Sym row, Sym lane, ir::Value score) {
                writer_.define(running_.score, score);
                keep(place, row, lane);
            });
        }
        writer_.loop("row", pipeline_.number(0), area.rows.count(pipeline_), 1, [&](Sym row) {
            for_each_vector(writer_, step, shape_.lanes, [&](Sym j) {
                keep(with(area.rows.place(row, area.batch), variable, j), row, (j - step.low) % shape_.lanes);
            });
        });
    }

    ir::Value raise_peak(Sym row) {
        const ir::Value peak = writer_.lanes_yielding(shape_.lanes, pipeline_.number(shape_.lanes), [&](Sym lane) {
            return ir::Values{join_team(writer_, Op::SubgroupMax, maxima_.load(row * shape_.lanes + lane))};
        })[0];
        const Rescaling rescaling(builder_, peaks_.load(row), peak);
        peaks_.store(row, peak);
        factors_.store(row, rescaling.factor);
        writer_.lanes(shape_.lanes, pipeline_.number(shape_.lanes), [&](Sym lane) {
            const Sym own = row * shape_.lanes + lane;
            const auto rescaled = [&](const LocalArray& sums) {
                return builder_.op(Op::Mul, {sums.load(own), rescaling.factor});
            };
            for (size_t i = 0; i < sums_.size(); ++i) {
                const SplitSum sum = renormalise(builder_, {rescaled(earlier_sums_[i]), rescaled(sums_[i])});
                earlier_sums_[i].store(own, sum.high);
                sums_[i].store(own, sum.low);
            }
        });
        return rescaling.shift;
    }

    void weigh(const Place& place, Sym row, Sym k, ir::Value shift) {
        const ir::Value exponent = exponents_.load(row * shape_.depth + k);
        writer_.define(running_.weight, builder_.op(Op::Exp, {builder_.op(Op::Sub, {exponent, shift})}));
        const Sym own = row * shape_.lanes + k % shape_.lanes;
        for (size_t i = 0; i < sums_.size(); ++i) {
            const ir::Value term = writer_.value(at(pipeline_, running_.sums[i].term, place));
            sums_[i].store(own, builder_.op(Op::Add, {sums_[i].load(own), term}));
        }
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const Contraction& outer_;
    const RunningMaximum& running_;
    Shape shape_;
    LocalArray exponents_;
    LocalArray maxima_;
    LocalArray peaks_;
    LocalArray factors_;
    std::vector<LocalArray> sums_;  ///< Of this step, and what the earlier ones have lost to rounding.
    std::vector<LocalArray> earlier_sums_;
    std::optional<CpuContraction> inner_;
};

/// The columns that a tile's vectors run through.
struct Line {
    Bounds bounds;
    Sym most;     ///< The extent in any tile.
    Place place;  ///< Of the axes that it merges, in terms of the product's last column.
};

/// Makes one column of a product's last few, if the tile takes all of the short ones.
Line merge_columns(KernelWriter& writer, StageId id, Product& product, const Box& box, const Syms& most) {
    Pipeline& pipeline = writer.pipeline;
    Contraction& contraction = product.contraction;
    const Box& region = pipeline.region(id).box;
    const int width =
        std::max(writer.lowering.machine.vector_bytes / std::max(bytes_of(pipeline[contraction.reduce].type), 4), 1);
    const size_t first = box.size() - count_merged_columns(pipeline, id, contraction, width);
    int64_t inner = 1;
    bool is_whole = first + 1 < box.size();
    for (size_t axis = first + 1; axis < box.size(); ++axis) {
        is_whole = is_whole && box[axis].extent() == region[axis].extent();
        inner *= region[axis].extent().number().value_or(1);
    }
    const index::Interval outer = pipeline.algebra.range(pipeline.stage(id).variables[first]);
    if (!is_whole || outer.low < 0 || outer.high >= INT32_MAX / inner) return {box.back(), most.back()};

    const Sym column = pipeline.algebra.variable("column", {0, (outer.high + 1) * inner - 1});
    Line line{{box[first].low * inner, (box[first].high + 1) * inner - 1}, most[first] * inner};
    Sym rest = column;
    for (size_t axis = box.size(); axis-- > first; rest = rest / region[axis].extent()) {
        line.place[contraction.columns.back()] =
            (axis == first ? rest : region[axis].low + rest % region[axis].extent()).expr;
        contraction.columns.pop_back();
    }
    contraction.columns.push_back(column.expr);
    for (Expr& operand : contraction.right) {
        const Expr merged = at(pipeline, operand, line.place);
        contraction.term = replace_in(pipeline, contraction.term, {{operand, merged}});
        operand = merged;
    }
    product.result = at(pipeline, product.result, line.place);
    return line;
}

}  // namespace

void write_cpu_product(KernelWriter& writer, const Loops& loops, Expr value, const Box& box, const Syms& most) {
    Pipeline& pipeline = writer.pipeline;
    Stage stage = pipeline.stage(loops.stage);
    stage.value = value;
    auto found = find_product(pipeline, stage);
    if (!found) WEFT_UNREACHABLE("only a product has a depth");
    std::vector<int> steps(stage.rank, 1);
    for (const ExprList* side : {&found->contraction.rows, &found->contraction.columns}) {
        for (const Expr variable : *side) steps[axis_of(stage, variable)] = 0;
    }
    const Line line = merge_columns(writer, loops.stage, *found, box, most);
    join_short_ranges(writer, found->contraction);
    pack_terms(pipeline, writer.lowering.machine, found->contraction);
    const Product& product = *found;
    const Contraction& contraction = product.contraction;
    const ExprList lines(contraction.columns.begin(), contraction.columns.end() - 1);

    Box largest;
    for (const Sym extent : most) largest.push_back({pipeline.number(1), extent});
    const Shape shape{loops.block[axis_of(stage, contraction.rows.back())],
                      loops.lanes,
                      loops.depth,
                      Joined::over(stage, contraction.rows, largest).count(pipeline),
                      Joined::over(stage, lines, largest).count(pipeline) * ceil_div(line.most, loops.lanes),
                      !product.running};
    CpuContraction panels(writer, contraction, shape);
    std::optional<RunningRows> running;
    if (product.running) running.emplace(writer, product, *product.running, shape);

    const auto store = [&](const Place& place, Sym, Sym, ir::Value total) {
        writer.define(product.total, total);
        Point point;
        for (const Expr variable : stage.variables)
            point.push_back(pipeline.sym(at(pipeline, at(pipeline, variable, line.place), place)));
        store_result(writer, loops.stage, point, at(pipeline, product.result, place));
    };
    for_each_point(writer, box, steps, [&](const Point& first) {
        Place batch;
        for (size_t axis = 0; axis < stage.rank; ++axis) {
            if (steps[axis] > 0) batch[stage.variables[axis]] = first[axis].expr;
        }
        const Area area{batch, Joined::over(stage, contraction.rows, box), Joined::over(stage, lines, box), line.bounds,
                        inner_range(pipeline, contraction, batch)};
        running ? running->write(panels, area, store) : panels.write(area, store);
    });
}

}  // namespace weft::lower
