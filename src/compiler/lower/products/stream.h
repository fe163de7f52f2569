#pragma once

#include "compiler/lower/products/multiplier.h"

namespace weft::lower {

/// The steps of a contraction on a GPU. The panels of later steps are filled while an earlier one is worked on.
struct Stream {
    struct Filling {
        const Panel* panel = nullptr;
        Slice slice;
    };
    using Work = FunctionRef<ir::Values(Sym step, Sym stage, const ir::Values& carried)>;
    struct Turn {
        Work work;  ///< It may leave its last multiplication unfinished.
        /// If there is one, it comes before the work, and waits for every multiplication so far.
        std::optional<Work> opening;
    };

    KernelWriter& writer;
    const ProductTile& tile;
    Sym steps;
    FunctionRef<std::vector<Filling>(Sym step)> fillings;
    std::optional<Sym> first;  ///< If it is one block of a longer sum: how many steps came before.

    ir::Values run(const ir::Values& initial, const Turn& turn, Multiplier& multiplier) const;
};

/// Returns how many steps of this depth make one block of a long sum.
int64_t block_steps(const ProductTile& tile, int depth);

/// The panels of a contraction, and the steps that pass all its terms through them.
class Contractor {
  public:
    Contractor(KernelWriter& writer, const Contraction& contraction, const ProductTile& tile, int columns, int depth);

    ir::Values contract(Multiplier& multiplier, const Place& batch, const Window& rows, const Window& columns) const;

  private:
    KernelWriter& writer_;
    const Contraction& contraction_;
    const ProductTile& tile_;
    int depth_;
    std::vector<Panel> left_;
    std::vector<Panel> right_;
};

}  // namespace weft::lower
