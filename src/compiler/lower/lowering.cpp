#include "compiler/lower/lowering.h"

namespace weft::lower {

Storage Storage::packed(Pipeline& pipeline, Syms origin, const Syms& extents, const std::vector<int64_t>& gaps) {
    Storage storage{std::move(origin), Syms(extents.size()), pipeline.number(1), bundle::kSharedAlignment};
    for (size_t axis = extents.size(); axis-- > 0;) {
        storage.strides[axis] = storage.size + (gaps.empty() ? 0 : gaps[axis]);
        storage.size = storage.strides[axis] * extents[axis];
    }
    return storage;
}

Sym Storage::offset(const Syms& subscripts) const {
    Sym total = size.algebra->number(0);
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
        total = total +
                (axis == ring_axis ? subscripts[axis] % ring_rows : subscripts[axis] - origin[axis]) * strides[axis];
    }
    return total;
}

Sym Lowering::planned(std::string name, Register value, index::Interval range) {
    const Sym variable = pipeline.algebra.variable(std::move(name), range);
    plan.bind(variable.expr, value);
    return variable;
}

Register Lowering::begin_repeat(Register turns, std::optional<uint32_t> gate_scratch) {
    plan.steps.push_back({gate_scratch ? PlanOp::RepeatWhile : PlanOp::Repeat, turns,
                          static_cast<uint32_t>(variant.dispatches.size()), 0, gate_scratch.value_or(0)});
    return static_cast<Register>(plan.steps.size() - 1);
}

void Lowering::end_repeat(Register repeat) {
    bundle::PlanStep& step = plan.steps[repeat];
    step.c = static_cast<uint32_t>(variant.dispatches.size()) - step.b;
    if (step.c == 0) step = {};
}

uint32_t Lowering::add_scratch(Sym elements, Type type) {
    variant.scratch.push_back(plan.step(PlanOp::Mul, plan.evaluate(elements.expr), plan.constant(bytes_of(type))));
    return static_cast<uint32_t>(variant.scratch.size() - 1);
}

Sym Lowering::compute_units() { return planned("units", plan.step(PlanOp::ComputeUnits), {1, 1 << 16}); }

}  // namespace weft::lower
