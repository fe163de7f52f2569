// Divides a pipeline of fixed sizes between an NPU and a CPU.
#pragma once

#include "tosa/space.h"

namespace weft::tosa {

/// A stage's values over an area, as a packed array.
struct Piece {
    StageId stage = 0;
    Area area;
    std::optional<uint32_t> parameter;  ///< If that array is one of the entry's own.

    bool operator==(const Piece&) const = default;
};

/// Work for one of the two. Its inputs are the entry's, or outputs of earlier steps.
struct Step {
    std::string graph;  ///< A .tosa file. Empty for the CPU.
    std::vector<Piece> inputs, outputs;
    std::vector<StageId> stages;  ///< Those that it computes.
};

/// Why each stage that is not on the NPU is not.
using Reasons = std::map<StageId, std::string>;

struct Split {
    std::vector<Shape> parameters;  ///< The shape of each.
    std::vector<Step> steps;
    Reasons reasons;
};

/// Gives the NPU each stage that it computes exactly, but for those `withheld`. Throws `Error` unless the profile fixes
/// every shape.
Split split(const graph::Entry& entry, const ShapeProfile& profile, const FindWeights& find_weights,
            Reasons withheld = {});

}  // namespace weft::tosa
