// A maximum that is subtracted only to keep exponentials in range changes no result, so no gradient passes through it.
#pragma once

#include <deque>

#include "compiler/bounds/pipeline.h"

namespace weft::gradient {

struct IdleShifts {
    /// A stage `result = weights / total`, where `total` is the sum of a row of `weights`. The shift is free, so it may
    /// be taken as the one that makes that sum 1.
    struct Softmax {
        StageId result = 0;
        StageId weights = 0;
        Expr total = 0;
    };

    std::unordered_set<Expr> extrema;
    std::vector<Softmax> softmaxes;
};

/// `stages` are an entry's, with indices for their variables. `used` are those whose values others than stages see.
IdleShifts find_idle_shifts(Pipeline& pipeline, const std::deque<Stage>& stages,
                            const std::unordered_set<StageId>& used);

}  // namespace weft::gradient
