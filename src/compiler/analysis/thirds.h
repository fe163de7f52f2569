// Hopper's matrix units take a product of `f32` as three `bf16`s for each operand. When that pays, and in what tiles.
#pragma once

#include "compiler/analysis/product.h"
#include "compiler/machines/machine.h"

namespace weft {

constexpr int kThirds = 3;
constexpr int kThirdsDepth = 64;  ///< The terms of one step.

bool suits_thirds(const Pipeline& pipeline, const Machine& machine, const Product& product);
/// Whether they are also faster than threads, for all the padding of their tiles and steps.
bool gains_by_thirds(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product);

/// Returns the share of whole units that a length fills.
double share_filled(double length, double unit);

struct ThirdsTile {
    int rows = 0;
    int columns = 0;
    int resident = 1;   ///< On one multiprocessor.
    double alone = 0;   ///< Microseconds for a step.
    double shared = 0;  ///< Likewise, with all the residents at work.

    double microseconds(const Machine& machine, double tiles, double steps) const;
};

/// Timed on an H200.
constexpr ThirdsTile kThirdsTiles[] = {{128, 128, 1, 2.58, 2.58}, {128, 64, 1, 1.78, 1.78}, {64, 64, 2, 1.2, 2.05}};

}  // namespace weft
