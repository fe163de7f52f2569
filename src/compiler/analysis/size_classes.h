// Kinds of call that one schedule for guessed sizes may serve badly.
#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft {

struct SizeClass {
    ShapeProfile limits;   ///< The calls that belong to it.
    ShapeProfile typical;  ///< One such call, which its schedule is made for. Other sizes keep their guesses.
    bool has_short_rows = false;

    bool holds(const ShapeProfile& call) const;
};

/// Returns the classes that the part each size plays suggests, the narrower ones first. `pipeline` has no fixed sizes.
std::vector<SizeClass> propose_size_classes(Pipeline& pipeline);

}  // namespace weft
