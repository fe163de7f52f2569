#include "compiler/lower/arrays.h"

#include <fmt/core.h>

#include <algorithm>

#include <numeric>
#include "compiler/analysis/row_alignment.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/regions.h"
#include "compiler/schedule/loop_bodies.h"

namespace weft::lower {
namespace {

using bundle::BufferRef;

Storage place_argument(Lowering& lowering, uint32_t number) {
    Pipeline& pipeline = lowering.pipeline;
    const graph::Parameter& parameter = pipeline.entry.parameters[number];
    const auto bytes = static_cast<uint32_t>(bytes_of(parameter.type));
    const uint32_t alignment = row_alignment(pipeline, lowering.machine, parameter);
    const bundle::Layout layout = {dense_axes_of(pipeline, parameter), alignment, alignment / bytes};
    lowering.variant.layouts[number] = layout;

    Syms extents;
    for (const graph::Extent& extent : parameter.shape)
        extents.push_back(max(pipeline.sym(extent.value), pipeline.number(0)));
    const size_t loose = extents.size() - layout.dense_axes;
    Storage storage = Storage::packed(pipeline, Syms(extents.size(), pipeline.number(0)), extents);
    storage.alignment = alignment;
    if (loose == 0) return storage;
    storage.size = storage.strides[loose - 1];
    for (uint32_t axis = 0; axis < loose; ++axis) {
        PlanBuilder& plan = lowering.plan;
        const Register multiples =
            plan.step(PlanOp::Div, plan.step(PlanOp::Stride, number, axis), plan.constant(layout.stride_multiple));
        storage.strides[axis] = lowering.planned("stride", multiples, {0, INT64_MAX}) * layout.stride_multiple;
        storage.size = storage.size + (extents[axis] - 1) * storage.strides[axis];
    }
    return storage;
}

Storage place_view(Lowering& lowering, StageId id) {
    Pipeline& pipeline = lowering.pipeline;
    PlanBuilder& plan = lowering.plan;
    const auto& [given, strides] = pipeline.views.at(id);
    const graph::Parameter& parameter = pipeline.entry.parameters[given.parameter];
    const auto bytes = static_cast<uint32_t>(bytes_of(parameter.type));
    lowering.variant.layouts[given.parameter] = {0, bytes, 1};
    for (uint32_t axis = 0; axis < given.strides.size(); ++axis) {
        if (pipeline.sym(parameter.shape[axis].value).number() == 1) continue;
        const Register stride = plan.step(PlanOp::Stride, given.parameter, axis);
        lowering.variant.guards.push_back({plan.step(PlanOp::Eq, stride, plan.constant(std::abs(given.strides[axis]))),
                                           fmt::format("'{}' has another stride, {{0}}", parameter.name),
                                           {stride}});
    }
    Storage storage{Syms(strides.size(), pipeline.number(0)), {}, pipeline.number(1), bytes};
    for (size_t axis = 0; axis < strides.size(); ++axis) {
        storage.strides.push_back(pipeline.number(strides[axis]));
        storage.size = storage.size + pipeline.region(id).box[axis].high * strides[axis];
    }
    return storage;
}

/// Rows start at a multiple of a vector, in memory and as coordinates. A kernel's arrays start at 0, and stay so.
Storage place_scratch(Lowering& lowering, StageId id) {
    Pipeline& pipeline = lowering.pipeline;
    const Region& region = pipeline.stored_region(id);
    const int64_t vector = std::max(lowering.machine.vector_bytes / bytes_of(pipeline.stage(id).type), 1);
    Syms origin;
    Syms extents;
    for (size_t axis = 0; axis < region.box.size(); ++axis) {
        const bool is_row =
            axis == row_axis(region.box) && region.box[axis].extent().number().value_or(INT64_MAX) >= vector;
        origin.push_back(is_row ? region.box[axis].low / vector * vector : region.box[axis].low);
        const Sym extent =
            max(most_in_any_turn(pipeline, region.box[axis].high + 1 - origin.back()), pipeline.number(0));
        extents.push_back(is_row ? round_up(extent, vector) : extent);
    }
    const auto ring = pipeline.rings.find(id);
    if (ring != pipeline.rings.end()) extents[ring->second.axis] = pipeline.number(ring->second.planes);
    Storage storage = Storage::packed(pipeline, origin, extents);
    if (ring != pipeline.rings.end()) {
        storage.ring_axis = ring->second.axis;
        storage.ring_rows = ring->second.planes;
    }
    // A table keeps its size in sight, needed or not, so that registers may hold it.
    constexpr int64_t kLargestTable = 1024;
    if (storage.size.number().value_or(INT64_MAX) <= kLargestTable) return storage;
    Syms conditions = region.conditions;
    for (Sym& condition : conditions) condition = most_in_any_turn(pipeline, condition);
    storage.size = select(all_hold(pipeline, conditions), storage.size, pipeline.number(0));
    return storage;
}

GlobalArray place_constant(Lowering& lowering, StageId id) {
    Pipeline& pipeline = lowering.pipeline;
    const Stage& stage = pipeline.stage(id);
    Storage storage = Storage::packed(pipeline, Syms(stage.rank, pipeline.number(0)), pipeline.syms(*stage.shape));
    storage.alignment = lowering.machine.vector_bytes;
    std::vector<bundle::Constant>& constants = lowering.variant.constants;
    constants.push_back(graph::constant_of(stage));
    return {{BufferRef::Kind::Constant, static_cast<uint32_t>(constants.size() - 1)}, storage};
}

void require_small(Lowering& lowering, const Stage& stage, Sym size) {
    const Expr is_small = at_most(size, lowering.pipeline.number(INT32_MAX));
    if (is_small == lowering.pipeline.algebra.boolean(true)) return;
    lowering.variant.guards.push_back(
        {lowering.plan.evaluate(is_small),
         fmt::format("'{}' spans {{0}} elements, and this device can index {}", stage.name, INT32_MAX),
         {lowering.plan.evaluate(size.expr)}});
}

}  // namespace

bool has_fixed_strides(Pipeline& pipeline) {
    const auto& parameters = pipeline.entry.parameters;
    return std::all_of(parameters.begin(), parameters.end(), [&](const graph::Parameter& parameter) {
        return dense_axes_of(pipeline, parameter) == parameter.shape.size();
    });
}

void place_arrays(Lowering& lowering, const std::set<StageId>& roots) {
    Pipeline& pipeline = lowering.pipeline;
    lowering.variant.layouts.resize(pipeline.entry.parameters.size());
    std::unordered_map<StageId, StageId> twins;
    for (uint32_t loop = 0; loop < pipeline.entry.loops.size(); ++loop) {
        for (const auto& [carried, next] : swapped_arrays(pipeline, loop)) twins[next] = carried;
    }
    for (const StageId id : pipeline.order) {
        const Stage& stage = pipeline.stage(id);
        if (!roots.contains(id) || pipeline.owner_of(id) != id || is_listed(stage)) continue;
        GlobalArray array;
        if (stage.stored) {
            array = place_constant(lowering, id);
        } else if (const auto home = pipeline.homes.find(id); home != pipeline.homes.end()) {
            array = {{BufferRef::Kind::Parameter, home->second},
                     pipeline.views.contains(id) ? place_view(lowering, id) : place_argument(lowering, home->second)};
        } else {
            // Two arrays that a loop swaps must be laid out alike.
            array.storage = twins.contains(id) ? lowering.arrays.at(twins.at(id)).storage : place_scratch(lowering, id);
            array.buffer = {BufferRef::Kind::Scratch, lowering.add_scratch(array.storage.size, stage.type)};
        }
        if (lowering.small_indices) require_small(lowering, stage, array.storage.size);
        lowering.arrays[id] = std::move(array);
    }
}

void share_scratch(Lowering& lowering) {
    bundle::Variant& variant = lowering.variant;
    std::vector<size_t> last_use(variant.scratch.size());
    // What a loop uses lasts as long as the loop.
    std::vector<size_t> ends(variant.dispatches.size());
    std::iota(ends.begin(), ends.end(), 0);
    for (auto step = lowering.plan.steps.rbegin(); step != lowering.plan.steps.rend(); ++step) {
        if (is_loop(step->op)) std::fill_n(ends.begin() + step->b, step->c, step->b + step->c - 1);
    }
    for (size_t step = 0; step < variant.dispatches.size(); ++step) {
        for (const BufferRef& buffer : variant.dispatches[step].buffers) {
            if (buffer.kind == BufferRef::Kind::Scratch) last_use[buffer.index] = ends[step];
        }
    }
    std::vector<Register> sizes;
    std::vector<size_t> busy_until;
    std::unordered_map<uint32_t, uint32_t> slots;
    for (size_t step = 0; step < variant.dispatches.size(); ++step) {
        for (BufferRef& buffer : variant.dispatches[step].buffers) {
            if (buffer.kind != BufferRef::Kind::Scratch) continue;
            if (!slots.contains(buffer.index)) {
                const auto slot = static_cast<uint32_t>(
                    std::find_if(busy_until.begin(), busy_until.end(), [&](size_t until) { return until < step; }) -
                    busy_until.begin());
                busy_until.resize(std::max<size_t>(busy_until.size(), slot + 1));
                sizes.resize(busy_until.size(), lowering.plan.constant(0));
                busy_until[slot] = last_use[buffer.index];
                sizes[slot] = lowering.plan.step(PlanOp::Max, sizes[slot], variant.scratch[buffer.index]);
                slots[buffer.index] = slot;
            }
            buffer.index = slots[buffer.index];
        }
    }
    for (bundle::PlanStep& step : lowering.plan.steps) {
        if (step.op == PlanOp::RepeatWhile) step.value = slots.at(static_cast<uint32_t>(step.value));
    }
    variant.scratch = std::move(sizes);
}

}  // namespace weft::lower
