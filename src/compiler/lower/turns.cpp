#include "compiler/lower/turns.h"

#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/regions.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/kernel_loops.h"
#include "compiler/lower/teams.h"
#include "compiler/schedule/turns.h"
#include "support/check.h"

namespace weft::lower {
namespace {

/// A ring that fits a tile's own memory lives there during the turns, and goes to global memory after the last.
class LocalRing {
  public:
    /// Nothing if the step writes no ring, or too large a one.
    static std::optional<LocalRing> keep(KernelWriter& writer, const Group& group, const Layout& layout) {
        Pipeline& pipeline = writer.pipeline;
        const StageId owner = pipeline.owner_of(group.head.stage);
        if (!pipeline.rings.contains(owner)) return std::nullopt;
        const auto [ring_axis, planes] = pipeline.rings.at(owner);
        const Stage& stepped = pipeline.stage(pipeline.steps.at(group.head.stage).stepped);
        Box box = pipeline.region(owner).box;
        Syms origin;
        Syms extents;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            if (is_free(stepped, axis)) box[axis] = layout.tiling.box[axis];
            const auto extent = axis == ring_axis ? planes : box[axis].extent().number();
            if (!extent) return std::nullopt;
            origin.push_back(box[axis].low);
            extents.push_back(pipeline.number(std::max<int64_t>(*extent, 1)));
        }
        Storage local = Storage::packed(pipeline, origin, extents);
        if (local.size.number().value_or(0) * bytes_of(stepped.type) > writer.lowering.machine.local_bytes / 2)
            return std::nullopt;
        local.ring_axis = ring_axis;
        local.ring_rows = planes;
        box[ring_axis].low = box[ring_axis].high - (planes - 1);
        LocalRing ring{writer, owner, intersection(box, pipeline.region(owner).box)};
        writer.keep(owner, std::move(local));
        return ring;
    }

    /// Copies what other stages read of the last planes.
    void write_back(const Box& wanted) {
        Pipeline& pipeline = writer_.pipeline;
        const Box box = intersection(box_, wanted);
        std::vector<int> steps(box.size(), 1);
        steps.back() = 0;
        const bool is_gpu = writer_.lowering.machine.is_gpu;
        for_each_point(writer_, box, steps, [&](Point point) {
            const Sym first = is_gpu ? box.back().low + thread_of(writer_) : box.back().low;
            writer_.loop("element", first, box.back().high + 1, is_gpu ? writer_.kernel.group[0] : 1, [&](Sym last) {
                point.back() = last;
                const ir::Value value = writer_.value(pipeline.read(owner_, point));
                writer_.builder.store(global_, writer_.offset(storage_.offset(point)), writer_.builder.boolean(true),
                                      value);
            });
        });
    }

  private:
    LocalRing(KernelWriter& writer, StageId owner, Box box)
        : writer_(writer),
          owner_(owner),
          global_(writer.buffer_of(owner)),
          storage_(writer.storage_of(owner)),
          box_(std::move(box)) {}

    KernelWriter& writer_;
    StageId owner_;
    ir::BufferId global_;
    Storage storage_;
    Box box_;
};

Sym length_of(Pipeline& pipeline, const graph::Range& loop) {
    return max(pipeline.sym(loop.end) - pipeline.sym(loop.begin), pipeline.number(0));
}

/// Returns the turns that a run takes of some of a stepped stage's loops.
Sym count_turns(Pipeline& pipeline, StageId stepped, const std::vector<graph::Range>& loops) {
    Sym turns = pipeline.number(1);
    for (const graph::Range& loop : loops) turns = turns * length_of(pipeline, loop);
    return select(all_hold(pipeline, pipeline.region(stepped).conditions), turns, pipeline.number(0));
}

/// Gives a loop's variable its value in the plan, after so many turns.
void bind_turn(Lowering& lowering, const graph::Range& loop, Sym turn) {
    Pipeline& pipeline = lowering.pipeline;
    const Sym value = loop.reversed ? pipeline.sym(loop.end) - 1 - turn : pipeline.sym(loop.begin) + turn;
    lowering.plan.bind(loop.variable, lowering.plan.evaluate(value.expr));
}

void repeat_loops(Lowering& lowering, StageId stepped, const std::vector<graph::Range>& loops,
                  FunctionRef<void()> add_dispatches) {
    Pipeline& pipeline = lowering.pipeline;
    if (loops.empty()) return add_dispatches();
    WEFT_CHECK(can_turn_in_plan(pipeline, stepped));
    const Register repeat = lowering.begin_repeat(lowering.plan.evaluate(count_turns(pipeline, stepped, loops).expr));
    Sym rest = lowering.planned("turn", repeat, {0, INT64_MAX});
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
        bind_turn(lowering, *loop, loop + 1 == loops.rend() ? rest : rest % length_of(pipeline, *loop));
        rest = rest / length_of(pipeline, *loop);
    }
    add_dispatches();
    lowering.end_repeat(repeat);
}

}  // namespace

void nest_loops(KernelWriter& writer, std::span<const graph::Range> loops, FunctionRef<void()> body) {
    if (loops.empty()) return body();
    const Sym begin = writer.pipeline.sym(loops[0].begin);
    const Sym end = writer.pipeline.sym(loops[0].end);
    writer.loop("turn", begin, end, 1, [&](Sym turn) {
        writer.define(loops[0].variable, writer.coordinate(loops[0].reversed ? begin + (end - 1 - turn) : turn));
        nest_loops(writer, loops.subspan(1), body);
    });
}

void repeat_in_plan(Lowering& lowering, StageId stepped, FunctionRef<void()> add_dispatches) {
    repeat_loops(lowering, stepped, std::vector(lowering.pipeline.stage(stepped).loops), add_dispatches);
}

void repeat_stints(Lowering& lowering, const Schedule& schedule, const KernelLoop& loop,
                   FunctionRef<void()> open_stint) {
    Pipeline& pipeline = lowering.pipeline;
    PlanBuilder& plan = lowering.plan;
    const StageId stepped = loop.body.site.stepped;
    std::vector<graph::Range> outer = pipeline.stage(stepped).loops;
    const graph::Range inner = outer.back();
    outer.pop_back();
    repeat_loops(lowering, stepped, outer, [&] {
        const Stint stint = begin_stints(lowering, loop, plan.evaluate(count_turns(pipeline, stepped, {inner}).expr));
        bind_turn(lowering, inner, lowering.planned("turn", stint.first, {0, INT32_MAX}));
        open_stint();
        lower_kernel_loop(lowering, schedule, loop, stint);
        lowering.end_repeat(stint.repeat);
    });
}

void for_each_turn(KernelWriter& writer, const Group& group, const Layout& layout, FunctionRef<void()> write_tile) {
    Pipeline& pipeline = writer.pipeline;
    if (!turns_in_kernel(pipeline, writer.lowering.machine, group, layout.tiling)) return write_tile();
    const StageId stepped = pipeline.steps.at(group.head.stage).stepped;
    const std::vector<graph::Range> loops = pipeline.stage(stepped).loops;
    if (loops.empty()) return write_tile();
    auto ring = LocalRing::keep(writer, group, layout);
    Syms moving = pipeline.region(group.head.stage).conditions;
    std::erase_if(moving, [&](Sym condition) { return writer.is_planned(condition.expr); });
    nest_loops(writer, loops, [&] {
        writer.when(writer.all_hold(moving), write_tile);
        if (writer.lowering.machine.is_gpu) writer.builder.barrier();
    });
    if (ring) ring->write_back(pipeline.region(stepped).box);
}

}  // namespace weft::lower
