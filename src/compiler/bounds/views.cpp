#include "compiler/bounds/views.h"

#include <algorithm>

#include "compiler/bounds/regions.h"

namespace weft {

void read_through_view(Pipeline& pipeline, const InputView& view) {
    const auto found = std::ranges::find_if(pipeline.order, [&](StageId id) {
        return pipeline.stage(id).kind == StageKind::Input && pipeline.stage(id).parameter == view.parameter;
    });
    if (found == pipeline.order.end()) return;
    const StageId id = *found;
    const Box whole = pipeline.whole(id);
    const ExprList variables = pipeline.variables_over(pipeline.region(id).box);

    std::vector<size_t> axes;
    for (size_t axis = 0; axis < whole.size(); ++axis) {
        if (view.strides[axis] != 0 && whole[axis].extent().number() != 1) axes.push_back(axis);
    }
    std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) { return std::abs(view.strides[axis]); });
    Pipeline::View placed{view};
    Box box;
    Syms subscripts;
    for (const size_t axis : axes) {
        const Sym place = pipeline.sym(variables[axis]);
        box.push_back(whole[axis]);
        subscripts.push_back(view.strides[axis] > 0 ? place : whole[axis].high - place);
        placed.strides.push_back(std::abs(view.strides[axis]));
    }
    // Elements that lie apart are the first channel of several.
    if (placed.strides.empty() || placed.strides.back() > 1) {
        box.push_back({pipeline.number(0), pipeline.number(0)});
        subscripts.push_back(pipeline.number(0));
        placed.strides.push_back(1);
    }

    Stage memory = pipeline.stage(id);
    memory.rank = static_cast<uint32_t>(box.size());
    ExprList shape;
    for (const Bounds& bounds : box) shape.push_back(bounds.extent().expr);
    memory.shape = shape;
    const StageId added = pipeline.add(std::move(memory), region_over(box), id);
    pipeline.views[added] = std::move(placed);
    make_pure(pipeline.stage(id), variables, pipeline.read(added, subscripts));
}

}  // namespace weft
