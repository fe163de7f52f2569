// How a product is cut into tiles, steps and registers.
#pragma once

#include <optional>
#include <string>

#include "compiler/analysis/thirds.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/tiling.h"
#include "support/function_ref.h"

namespace weft {

/// On a CPU, a product of few rows whose operands both lie along its terms does not repay their packing. Returns loops
/// that take it as a block of dot products instead.
std::optional<Loops> shape_dot_products(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product);

/// A group for the stage `id` alone. On the CPU its head's loops also suit a stage that another group keeps.
Group shape_product(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product);

/// Whether the machine has room for all that a running maximum keeps at once.
bool can_run_in_one_pass(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product);

/// Visits the loops of a group that have a depth, each with its expanded stage.
void for_each_product(Pipeline& pipeline, const Group& group, const Layout& layout,
                      FunctionRef<void(const Loops&, const Stage&)> visit);

/// Why `loops`, which have a depth, do not suit the expanded `stage`; or nothing.
std::optional<std::string> product_problem(Pipeline& pipeline, const Machine& machine, const Group& group,
                                           const Loops& loops, const Stage& stage);

/// What a GPU group's tile, threads and depth come to on one machine.
struct ProductTile {
    int rows = 1;
    int columns = 1;
    int depth = 1;
    int threads = 1;
    MatrixUnits units = MatrixUnits::None;  ///< The best that the machine has and that fit all this.
    int inner_depth = 1;                    ///< Of the contraction inside a running maximum.
    int stages = 2;                         ///< Steps whose operands shared memory holds at once.
    bool rounds_to_halves = false;          ///< Its results keep too few bits to show the error of a long sum.

    bool in_thirds = false;  ///< The units take each `f32` operand as three `bf16`s.

    ProductTile(Pipeline& pipeline, const Machine& machine, const Group& group, const Product& product);

    /// The same tile with small panels, for threads to multiply.
    ProductTile without_units() const;
};

/// A matrix unit's operands lie in shared memory in lines of this many bytes.
constexpr int kPanelLineBytes = 128;

}  // namespace weft
