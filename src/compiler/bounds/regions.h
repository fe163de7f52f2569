#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// A range of indices that a run may use only if it lies inside `allowed`.
struct Obligation {
    enum class Kind : uint8_t { Read, Update, Arithmetic, Steps };

    Kind kind = Kind::Read;
    StageId stage = 0;
    size_t axis = 0;
    Bounds used;
    Bounds allowed;
    Syms conditions;  ///< As a `Region`'s.
    Location location;
};

/// Bounds inference: fills in `regions` and `order`, from the outputs back, and returns what must hold for those
/// regions to be computed. Throws an `Error` for an index that has no range.
std::vector<Obligation> infer_regions(Pipeline& pipeline);

/// A box that is needed unless it is empty.
Region region_over(Box box);

/// The bool expression that all `conditions` are at least 0.
Expr all_hold(Pipeline& pipeline, const Syms& conditions);

}  // namespace weft
