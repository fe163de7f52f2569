#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// The large middle of a stage, where borders and tests of position have one outcome.
struct Interior {
    Expr value = 0;  ///< What the stage's value simplifies to there.
    /// The part of the stage's region where it holds. An axis's bounds may depend on the variables of other axes.
    Box box;
};

/// Only the axes that `may_shrink` marks are narrowed; a border along another stays in `value`.
Interior find_interior(Pipeline& pipeline, StageId id, Expr value, const std::vector<bool>& may_shrink);

/// A clamp changes nothing where its read is guarded, and would make a gather of a masked load.
graph::Node without_idle_clamps(Pipeline& pipeline, graph::Node read, Expr guard);

/// The value away from every border.
inline Expr middle_of(Pipeline& pipeline, StageId id, Expr value) {
    return find_interior(pipeline, id, value, std::vector<bool>(pipeline.stage(id).rank, true)).value;
}

}  // namespace weft
