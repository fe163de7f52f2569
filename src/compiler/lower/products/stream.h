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

    /// How many steps of other streams pass through the same panels, as do the other blocks of a long sum.
    struct Others {
        Sym before;
        Sym after;
    };

    KernelWriter& writer;
    const ProductTile& tile;
    Sym steps;
    /// The copy engine runs on into the steps that come after, which are numbered from `steps`.
    FunctionRef<std::vector<Filling>(Sym step)> fillings;
    std::optional<Others> others;

    ir::Values run(const ir::Values& initial, const Turn& turn, Multiplier& multiplier) const;
};

/// Returns how many steps of this depth make one block of a long sum.
int64_t block_steps(const ProductTile& tile, int depth);

/// One of the tiles that a persistent workgroup takes in turn.
struct TileTurn {
    Sym number;
    Sym has_next;  ///< 0 or 1.
    Place next;    ///< The tiling's variables in the next turn.
};

/// The panels of a contraction, and the steps that pass all its terms through them.
class Contractor {
  public:
    Contractor(KernelWriter& writer, const Contraction& contraction, const ProductTile& tile, int columns, int depth);

    /// With a `turn`, which needs `is_copied_in_boxes`, the last steps start to fill the next tile's panels.
    ir::Values contract(Multiplier& multiplier, const Place& batch, const Window& rows, const Window& columns,
                        const std::optional<TileTurn>& turn = std::nullopt) const;

    Sym count_steps(const Place& batch) const;
    /// Whether the copy engine fills every panel.
    bool is_copied_in_boxes(const Place& batch, const Window& rows, const Window& columns) const;

  private:
    Sym period(const Place& batch) const;
    Sym first_term(const Place& batch, Sym step) const;
    std::vector<Stream::Filling> fillings(const Place& batch, const Window& rows, const Window& columns,
                                          Sym step) const;

    KernelWriter& writer_;
    const Contraction& contraction_;
    const ProductTile& tile_;
    int depth_;
    std::vector<Panel> left_;
    std::vector<Panel> right_;
};

}  // namespace weft::lower
