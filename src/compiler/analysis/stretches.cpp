#include "compiler/analysis/stretches.h"

#include <algorithm>

namespace weft {

Sym turns_into_stretch(Pipeline& pipeline, const graph::Range& loop) {
    const Sym turn = pipeline.sym(loop.variable);
    return (loop.reversed ? pipeline.sym(loop.end) - 1 - turn : turn - pipeline.sym(loop.begin)) % kStretch;
}

bool opens_stretch(Pipeline& pipeline, StageId id) {
    const auto step = pipeline.steps.find(id);
    if (step == pipeline.steps.end() || step->second.is_in_place) return false;
    const std::vector<graph::Range>& loops = pipeline.stage(step->second.stepped).loops;
    return !loops.empty() &&
           std::ranges::count(pipeline.region(id).conditions, -turns_into_stretch(pipeline, loops.back())) > 0;
}

}  // namespace weft
