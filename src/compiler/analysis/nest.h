// The shape of an update's iterations, once some of its loops are to run side by side.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// An update's loops, parted into those that are *carried*, and so run in order, and the *parallel* rest. Each parallel
/// loop runs along an axis of its own.
struct Nest {
    std::vector<graph::Range> carried;  ///< A range that depended on a parallel loop is widened.
    std::vector<bool> is_parallel;      ///< By axis of the stage.
    /// The elements that one turn of the carried loops writes, or more if there are `masks`.
    Region region;
    Syms masks;                 ///< In `variables`: an element is written if each is at least 0.
    ExprList variables;         ///< One for each axis.
    ExprList site;              ///< In `variables`, if the elements are no box: the region then only numbers them.
    index::Substitution moved;  ///< Each parallel loop's variable, in terms of those.
};

/// `update` is the stage `id`, or that with other loops. `is_carried` has a bit for each loop, and `margins` narrow the
/// iterations further. Fails if the parallel loops outnumber the axes that are not free.
std::optional<Nest> part_loops(Pipeline& pipeline, StageId id, const Stage& update, uint32_t is_carried,
                               const Syms& margins = {});

/// An update whose last two loops have become one over wavefronts and one along each.
struct Skewed {
    Stage update;
    Syms margins;  ///< They keep it to the iterations that it had.
    Sym front;     ///< The number of the wavefront, in the variables that it had.
};

/// A wavefront's number is `slope` times the step of the outer loop, plus that of the inner.
std::optional<Skewed> skew_loops(Pipeline& pipeline, const Stage& update, int64_t slope);

/// Returns the likely value of an expression in the middle turn of some loops.
int64_t estimate_midway(Pipeline& pipeline, Sym value, const std::vector<graph::Range>& loops);

}  // namespace weft
