#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

/// How an access's place moves with one variable, in elements.
struct Motion {
    double stride = 0;
    bool is_bent = false;  ///< By a clamp, a quotient or a remainder.
    bool is_clamped = false;
    double chosen_bytes = 0;   ///< The size of the part in which data choose the place; or 0.
    uint64_t moving_part = 0;  ///< A hash of all but the constant.
    double constant = 0;
    int64_t alignment = 0;    ///< It divides the moving part.
    bool leaves_row = false;  ///< Data choose the row or the plane too.
};

Motion motion_of(Pipeline& pipeline, Expr access, std::optional<Expr> variable);

}  // namespace weft
