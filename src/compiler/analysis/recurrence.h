#pragma once

#include <optional>

#include "compiler/bounds/pipeline.h"

namespace weft {

/// An update that walks one axis, with every other axis free, and makes each element from a few before it on its line.
struct Recurrence {
    /// A GPU group works on this many neighbouring lines at once.
    static constexpr int kLines = 32;
    static constexpr int kShortShare = 16;  ///< The elements of a chunk that a thread moves, in a small group.

    size_t axis = 0;
    size_t line_axis = 0;  ///< The last free one.
    Bounds range;
    ExprList earlier;   ///< The elements one step back, two steps back, and so on.
    ExprList operands;  ///< The largest parts of the value that read memory and need no earlier step.
};

/// `update` is the stage `id`, with or without its inlined producers expanded.
std::optional<Recurrence> as_recurrence(Pipeline& pipeline, StageId id, const Stage& update);

}  // namespace weft
