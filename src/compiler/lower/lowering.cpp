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

Sym Lowering::compute_units() { return planned("units", plan.step(PlanOp::ComputeUnits), {1, 1 << 16}); }

}  // namespace weft::lower
