// A tile on the CPU: one task. Its stages are computed a row at a time, each row as vectors.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/regions.h"
#include "compiler/lower/chunked_scatter.h"
#include "compiler/lower/groups.h"
#include "compiler/lower/products/products.h"
#include "compiler/lower/rows.h"
#include "compiler/lower/scans.h"
#include "compiler/lower/teams.h"
#include "compiler/lower/tile_grid.h"
#include "compiler/lower/turns.h"
#include "compiler/lower/updates.h"

namespace weft::lower {
namespace {

class TileWriter {
  public:
    TileWriter(KernelWriter& writer, const Group& group, const Layout& layout)
        : writer_(writer), pipeline_(writer.pipeline), group_(group), layout_(layout) {}

    void write() {
        const Box box = clip(group_.head, layout_.tiling.box);
        for (const Kept& kept : layout_.members) {
            if (!kept.ring) write_member(kept, clip(kept.loops, kept.box));
        }
        const bool slides = std::any_of(layout_.members.begin(), layout_.members.end(),
                                        [](const Kept& kept) { return kept.ring.has_value(); });
        for (size_t i = 0; i < group_.earlier.size(); ++i) write_version(group_.earlier[i], layout_.earlier[i], box);
        if (layout_.head.kind == StageKind::Update) {
            write_updates(group_.head, layout_.head, box);
        } else if (slides && group_.slide_axis) {
            slide(box, *group_.slide_axis);
        } else {
            write_stage(group_.head, layout_.head.value, box);
        }
    }

  private:
    Box clip(const Loops& loops, const Box& box) {
        Box clipped = intersection(box, pipeline_.region(loops.stage).box);
        for (Bounds& bounds : clipped) {
            const auto extent = bounds.extent().number();
            // A product reads its weights in place only if it can see that its columns start with a whole vector.
            const bool is_aligned =
                loops.is_product() && &bounds == &clipped.back() && (bounds.low % loops.lanes).number() == 0;
            const int unit = is_aligned ? loops.lanes : 1;
            bounds.low = writer_.let("low", bounds.low / unit) * unit;
            bounds.high = extent ? bounds.low + (*extent - 1) : writer_.let("high", bounds.high);
        }
        return clipped;
    }

    /// Takes the head's part of each tiled axis, and all of the others.
    void write_version(const Loops& loops, const Stage& version, const Box& tile) {
        Box box = pipeline_.region(loops.stage).box;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            if (group_.tile[axis] > 0) box[axis] = tile[axis];
        }

        version.kind == StageKind::Update ? write_updates(loops, version, box) : write_stage(loops, version.value, box);
    }

    void slide(const Box& box, size_t axis) {
        std::vector<Box> boxes;
        for (const Kept& kept : layout_.members) boxes.push_back(kept.ring ? clip(kept.loops, kept.box) : Box{});
        const Sym steps = ceil_div(box[axis].extent(), group_.slide_rows);
        writer_.loop("step", pipeline_.number(-layout_.warm_up), steps, 1, [&](Sym step) {
            const std::vector<Streams> streams = plan_prefetches(writer_, group_, layout_, step);
            for (size_t i = 0; i < boxes.size(); ++i) {
                const Kept& kept = layout_.members[i];
                if (!kept.ring) continue;
                const Bounds rows = {layout_.at_step(kept.ring->lead, step - 1) + 1,
                                     layout_.at_step(kept.ring->lead, step)};
                write_member(kept, boxes[i], {kept.ring->axis, rows, streams[i]});
            }
            const Bounds rows = layout_.head_rows(group_);
            write_stage(group_.head, layout_.head.value, box,
                        {axis, {layout_.at_step(rows.low, step), layout_.at_step(rows.high, step)}, streams.back()});
        });
    }

    void write_member(const Kept& kept, const Box& box, const Step& step = {}) {
        writer_.when(is_needed(writer_, kept.loops.stage, group_.head.stage),
                     [&] { write_stage(kept.loops, kept.value, box, step); });
    }

    /// Returns a bound on an extent that the plan knows, which a step's own is not if the kernel takes the turns.
    Sym planned_extent(StageId id, size_t axis) {
        const Sym extent = pipeline_.region(id).box[axis].extent();
        if (writer_.is_planned(extent.expr)) return extent;
        const std::vector<graph::Range> loops = pipeline_.stage(pipeline_.steps.at(id).stepped).loops;
        return index::Spans(pipeline_.algebra)
            .over(extent.expr, loops)
            .high.value_or(pipeline_.stored_region(pipeline_.owner_of(id)).box[axis].extent());
    }

    void write_product(const Loops& loops, Expr value, const Box& box) {
        const auto kept = std::find_if(layout_.members.begin(), layout_.members.end(),
                                       [&](const Kept& member) { return member.loops.stage == loops.stage; });
        Syms most;
        Syms has_elements;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            const Sym whole = max(planned_extent(loops.stage, axis), pipeline_.number(1));
            most.push_back(kept != layout_.members.end() ? kept->extents[axis]
                           : group_.tile[axis] > 0       ? min(whole, pipeline_.number(group_.tile[axis]))
                                                         : whole);
            has_elements.push_back(box[axis].extent() - 1);
        }
        writer_.when(writer_.all_hold(has_elements), [&] {
            writer_.branch(
                writer_.all_hold(margins_to_need_product(loops.stage, value, box)),
                [&] { write_cpu_product(writer_, loops, value, box, most); },
                [&] {
                    const Loops plain{loops.stage, std::vector<int>(box.size(), 1), loops.vector_axis, loops.lanes};
                    write_rows(writer_, plain, pipeline_[value].operands.back(), box, {});
                });
        });
    }

    /// Where a test of position chooses between a product and something light, as in a triangle: returns margins of
    /// which one is negative if no point of `box` takes the product.
    Syms margins_to_need_product(StageId id, Expr value, const Box& box) {
        const graph::Node& choice = pipeline_[value];
        Syms margins;
        if (choice.op != Op::Select || !pipeline_.algebra.is_exact(choice.operands[0]) ||
            !outer_reductions(pipeline_, {choice.operands[2]}).empty())
            return margins;
        index::Spans spans(pipeline_.algebra, pipeline_.stage(id).variables, box);
        for (const Sym fact : facts_of(pipeline_, choice.operands[0])) {
            if (const auto highest = spans.of(fact.expr).high) margins.push_back(*highest);
        }
        return margins;
    }

    void write_stage(const Loops& loops, Expr value, const Box& box, const Step& step = {}) {
        if (loops.is_product()) return write_product(loops, value, step.part_of(box));
        if (loops.vector_axis) return write_rows(writer_, loops, value, box, step);
        const Box part = step.part_of(box);
        for_each_point(writer_, part, loops.block, [&](const Point& first) {
            writer_.lanes(loops.lanes, pipeline_.number(loops.lanes), [&](Sym lane) {
                const auto join = [&](Op op, ir::Value share) { return join_team(writer_, op, share); };
                const Team team{lane, loops.lanes, loops.run, join};
                const std::vector<Point> points = points_within(part, first, loops.block);
                const ir::Values values = writer_.values(elements_at(pipeline_, loops.stage, value, points),
                                                         loops.is_teamed() ? &team : nullptr);
                store_elements(writer_, loops.stage, points, values);
            });
        });
    }

    /// Whether an update steps down rows that are too short for the processor to see them coming.
    bool walks_down_narrow_tile(const Loops& loops, const Stage& update) const {
        constexpr int64_t kNarrowBytes = 1024;
        const size_t row = loops.vector_axis.value_or(0);
        return row > 0 && update.loops.size() == 1 && !update.loops[0].reversed &&
               update.site[row - 1] == update.loops[0].variable && group_.tile[row] > 0 &&
               group_.tile[row] * bytes_of(update.type) <= kNarrowBytes;
    }

    void write_updates(const Loops& loops, const Stage& update, const Box& box) {
        std::vector<int> steps = loops.block;
        for (size_t axis = 0; axis < steps.size(); ++axis) {
            if (!is_free(update, axis) || axis == loops.vector_axis) steps[axis] = 0;
        }
        const bool is_narrow = walks_down_narrow_tile(loops, update);
        const auto scan = loops.is_teamed() ? as_scan(pipeline_, loops.stage, update) : std::nullopt;
        for_each_point(writer_, box, steps, [&](const Point& first) {
            if (scan) return write_scan(writer_, loops, update, *scan, first);
            if (loops.is_teamed()) return write_scatter_in_chunks(writer_, loops, update, first);
            if (!loops.vector_axis) return write_scalar_updates(loops, update, box, first);
            const auto along_row = [&](const Stage& part) {
                for_each_vector(writer_, box[*loops.vector_axis], loops.lanes, [&](Sym x) {
                    Point point = first;
                    point[*loops.vector_axis] = x;
                    if (is_narrow && part.loops.empty())
                        prefetch_below(writer_, at_point(pipeline_, part, part.value, point));
                    write_update(writer_, loops.stage, part, {point}, loops.run);
                });
            };
            if (!loops_are_uniform(pipeline_, update) || loops.run > 1) return along_row(update);
            // With the loops outside, each step runs along a whole row of memory.
            for_each_step(
                writer_, update,
                [&](const Stage& line) {
                    const auto counts = sparse_test_of(pipeline_, loops.stage, line);
                    if (!counts) return for_each_step(writer_, line, along_row);
                    for_each_counting_step(writer_, line, *counts, along_row);
                },
                std::min<size_t>(update.loops.size(), 1));
        });
    }

    void write_scalar_updates(const Loops& loops, const Stage& update, const Box& box, const Point& first) {
        Box block;
        Syms is_whole;
        std::vector<int> steps;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            block.push_back({first[axis], min(first[axis] + (loops.block[axis] - 1), box[axis].high)});
            steps.push_back(loops.block[axis] > 1 ? 1 : 0);
            if (loops.block[axis] > 1) is_whole.push_back(box[axis].high - first[axis] - (loops.block[axis] - 1));
        }
        writer_.branch(
            writer_.all_hold(is_whole),
            [&] { write_update(writer_, loops.stage, update, points_in(first, loops.block), loops.run); },
            [&] {
                for_each_point(writer_, block, steps,
                               [&](const Point& point) { write_update(writer_, loops.stage, update, {point}, 1); });
            });
    }

    KernelWriter& writer_;
    Pipeline& pipeline_;
    const Group& group_;
    const Layout& layout_;
};

}  // namespace

void lower_cpu_group(Lowering& lowering, const Group& group, const Layout& layout) {
    KernelWriter writer(lowering, label_of(lowering.pipeline, group));
    const std::array<Sym, 3> grid = start_tile(writer, group, layout);
    for_each_turn(writer, group, layout, [&] { write_cpu_tile(writer, group, layout); });
    writer.finish(grid);
}

void write_cpu_tile(KernelWriter& writer, const Group& group, const Layout& layout) {
    TileWriter(writer, group, layout).write();
}

}  // namespace weft::lower
