// A compaction on the CPU: each task packs the steps of one part that pass the filter, a vector at a time.
#include <algorithm>
#include <bit>

#include "compiler/bounds/regions.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/groups.h"

namespace weft::lower {
namespace {

using ir::flag::kPlain;

class CompactionWriter {
  public:
    CompactionWriter(Lowering& lowering, const Group& group, const Layout& layout)
        : writer_(lowering, label_of(lowering.pipeline, group)),
          builder_(writer_.builder),
          pipeline_(lowering.pipeline),
          id_(group.head.stage),
          update_(layout.head),
          parts_(pipeline_.scan_parts.at(id_)),
          lanes_(lowering.machine.vector_bytes > 16 ? 8 : 4),
          filter_(pipeline_.algebra.boolean(true)),
          term_(update_.value) {
        // Inlining may have decided the filter.
        const Expr old = pipeline_.read(id_, pipeline_.syms(update_.site));
        const graph::Node value = pipeline_[update_.value];
        if (value.op == Op::Select && value.operands[2] == old) {
            filter_ = value.operands[0];
            term_ = value.operands[1];
        }
        is_idle_ = update_.value == old;
        Point first;
        std::vector<int> block;
        for (size_t axis = 0; axis < update_.rank; ++axis) {
            const Bounds& bounds = pipeline_.region(id_).box[axis];
            if (!is_free(update_, axis)) axis_ = axis;
            first.push_back(bounds.low);
            block.push_back(is_free(update_, axis) ? static_cast<int>(bounds.extent().number().value_or(1)) : 1);
        }
        channels_ = points_in(first, block);
    }

    void write() {
        if (is_idle_) return;
        writer_.will_write(id_);
        const Sym zero = pipeline_.number(0);
        const Sym begin = pipeline_.sym(update_.loops[0].begin);
        const Sym steps = max(pipeline_.sym(update_.loops[0].end) - begin, zero);
        const Sym count = ceil_div(steps, parts_.length);
        const Sym part = writer_.bind("part", builder_.leaf(Op::GroupId, 0), {0, INT32_MAX / parts_.length});
        const Sym total = passed_before(count);
        const Sym origin = writer_.let("origin", place_of(builder_.i32(0)));
        const Sym last = writer_.let("last", place_of(writer_.coordinate(total - 1)));

        // Where a clamp acts, steps of several parts meet, and the first task takes them all in order.
        const auto in_order = [&] {
            writer_.when(writer_.all_hold({-part}), [&] { take_singly(begin, begin + steps, builder_.i32(0)); });
        };
        const auto side_by_side = [&] {
            const Sym first = begin + part * parts_.length;
            const Sym length = writer_.let("length", min(steps - part * parts_.length, zero + parts_.length));
            take_part(first, length, origin, passed_before(part), passed_before(part + 1));
        };
        writer_.branch(writer_.all_hold({last - origin - (total - 1)}), side_by_side, in_order);
        writer_.finish(
            {select(all_hold(pipeline_, pipeline_.region(id_).conditions), count, zero), zero + 1, zero + 1});
    }

  private:
    Sym passed_before(Sym part) {
        return writer_.bind("passed", writer_.value(pipeline_.read(parts_.helper, {part})), {0, INT32_MAX});
    }

    Expr at_step(Expr expr, Sym step) const {
        index::Substitution at = {{update_.loops[0].variable, step.expr}};
        return pipeline_.algebra.substitute(expr, at);
    }

    /// Returns the place of the step that passes after `rank` others.
    Sym place_of(ir::Value rank) {
        const Expr known = pipeline_.algebra.cast(Type::I32, writer_.bind("rank", rank).expr);
        index::Substitution memo;
        return pipeline_.sym(transform(pipeline_, update_.site[axis_], memo, [&](Expr expr) {
            return pipeline_[expr].op == Op::Read && pipeline_[expr].stage() == parts_.helper ? known : expr;
        }));
    }

    /// Stores each channel of a step, after `arrange`.
    void store(Sym step, Sym place, FunctionRef<ir::Value(ir::Value)> arrange) {
        ExprList terms;
        for (const Point& channel : channels_)
            terms.push_back(at_point(pipeline_, update_, at_step(term_, step), channel));
        ir::Values values = writer_.values(terms);
        std::ranges::transform(values, values.begin(), arrange);
        for (size_t i = 0; i < values.size(); ++i) {
            Point site = channels_[i];
            site[axis_] = place;
            writer_.store(id_, site, values[i]);
        }
    }

    /// Returns the rank after these steps.
    ir::Value take_singly(Sym first, Sym end, ir::Value rank) {
        return writer_.carry(first, end, 1, {rank}, [&](Sym step, const ir::Values& carried) {
            const ir::Value passes = writer_.values({at_step(filter_, step)})[0];
            writer_.when(passes, [&] { store(step, place_of(carried[0]), [](ir::Value value) { return value; }); });
            return ir::Values{builder_.op(Op::Add, {carried[0], builder_.cast(Type::I32, passes)}, kPlain)};
        })[0];
    }

    /// Adds a table that gives, for each set of lanes, the numbers of those lanes.
    ir::BufferId add_lane_table() {
        ir::Buffer table{"lanes", Type::U8, ir::Space::Constant, false, 16};
        for (uint32_t set = 0; set < 1U << lanes_; ++set) {
            uint32_t left = set;
            for (int lane = 0; lane < lanes_; ++lane, left &= left - 1)
                table.data.push_back(left == 0 ? 0 : std::countr_zero(left));
        }
        table.size = static_cast<uint32_t>(table.data.size());
        writer_.kernel.buffers.push_back(std::move(table));
        return static_cast<ir::BufferId>(writer_.kernel.buffers.size() - 1);
    }

    /// A whole vector is stored wherever the part has room for one. Later steps replace the lanes that did not pass.
    void take_part(Sym first, Sym length, Sym origin, Sym rank_before, Sym rank_after) {
        const ir::BufferId table = add_lane_table();
        const Sym all = pipeline_.number(lanes_);
        const auto take_vector = [&](Sym vector, const ir::Values& carried) {
            const Sym step = first + vector * lanes_;
            const auto ballot = [&](Sym lane) {
                const ir::Value passes = writer_.values({at_step(filter_, step + lane)})[0];
                return builder_.emit({.op = Op::SubgroupBallot, .operands = {passes}}, {Type::U64});
            };
            const ir::Value bits = builder_.cast(Type::I32, writer_.lanes_yielding(lanes_, all, ballot)[0], kPlain);
            const Sym set = writer_.bind("set", bits, {0, (1 << lanes_) - 1});
            const Sym rank = writer_.bind("rank", carried[0], {0, INT32_MAX});
            const auto pack = [&](Sym lane) {
                const ir::Value source = builder_.cast(
                    Type::I32, builder_.load(table, writer_.offset(set * lanes_ + lane), builder_.boolean(true)));
                store(step + lane, origin + rank + lane, [&](ir::Value value) {
                    return builder_.emit({.op = Op::SubgroupShuffle, .operands = {value, source}},
                                         {builder_.type_of(value)})[0];
                });
            };
            writer_.branch(
                writer_.all_hold({rank_after - rank - lanes_}), [&] { writer_.lanes(lanes_, all, pack); },
                [&] {
                    writer_.when(writer_.all_hold({set - 1}), [&] { take_singly(step, step + lanes_, carried[0]); });
                });
            return ir::Values{builder_.op(Op::Add, {carried[0], builder_.op(Op::Popcount, {bits})}, kPlain)};
        };
        const ir::Value rank =
            writer_.carry(all * 0, length / lanes_, 1, {writer_.coordinate(rank_before)}, take_vector)[0];
        take_singly(first + length / lanes_ * lanes_, first + length, rank);
    }

    KernelWriter writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    StageId id_;
    const Stage& update_;
    Pipeline::ScanParts parts_;
    int lanes_;
    Expr filter_;
    Expr term_;
    bool is_idle_ = false;
    size_t axis_ = 0;  ///< The one that is not free.
    std::vector<Point> channels_;
};

}  // namespace

void lower_compaction(Lowering& lowering, const Group& group, const Layout& layout) {
    CompactionWriter(lowering, group, layout).write();
}

}  // namespace weft::lower
