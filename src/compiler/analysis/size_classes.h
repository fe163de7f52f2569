// Kinds of call that one schedule for guessed sizes may serve badly.
#pragma once

#include "compiler/bounds/pipeline.h"
#include "compiler/machines/machine.h"

namespace weft {

/// Holds the product of some dimensions and integer scalars to `low..=high`.
struct SizeProduct {
    std::vector<std::string> names;
    int64_t low = 0;
    int64_t high = INT32_MAX;  ///< This stands for no limit.

    /// Makes the variant refuse other calls.
    void require(Pipeline& pipeline) const;
    std::string describe() const;
};

struct SizeClass {
    ShapeProfile limits;   ///< The calls that belong to it.
    ShapeProfile typical;  ///< One such call, which its schedule is made for. Other sizes keep their guesses.
    std::vector<SizeProduct> products;  ///< Further limits.
    bool has_short_rows = false;
    bool has_small_arrays = false;  ///< Under 2^31 elements each, which a GPU's classes always have.
    double least_gain = 1.5;        ///< Over the schedule that would serve it otherwise, for it to get its own.

    bool holds(const ShapeProfile& call) const;
};

/// Returns the classes that the part each size plays suggests, the narrower ones first. `pipeline` has no fixed sizes.
std::vector<SizeClass> propose_size_classes(Pipeline& pipeline, const Machine& machine);

}  // namespace weft
