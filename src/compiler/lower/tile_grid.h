// Which tile of a group each place in a dispatch's grid stands for.
#pragma once

#include <array>

#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

/// The order in which a GPU starts its tiles.
struct TileOrder {
    int64_t band = 1;            ///< So many rows of tiles go side by side, which then share their columns' operands.
    bool borders_first = false;  ///< The slow tiles at the far end start with those at the near end, not last of all.
    bool backwards = false;
};

class TileGrid {
  public:
    /// The tiles reach `overhang` beyond the end of the last axis.
    TileGrid(KernelWriter& writer, const Group& group, const Layout& layout, const TileOrder& order = {},
             int64_t overhang = 0);

    /// Empty in a run that does not need the group.
    std::array<Sym, 3> size() const;
    /// Returns the values of the tiling's variables for the workgroup's own tile.
    index::Substitution own_tile() const;
    /// Likewise for the tile with this number, counting along the grid's first axis first.
    index::Substitution tile(Sym number) const;
    /// Gives the tiling's variables these values.
    void enter(const index::Substitution& tile) const;

  private:
    index::Substitution tile_at(FunctionRef<Sym(size_t slot)> coordinate) const;

    KernelWriter& writer_;
    const Group& group_;
    const Tiling& tiling_;
    TileOrder order_;
    std::vector<size_t> axes_;  ///< Those that are cut, fastest first.
    Syms counts_;               ///< Of tiles along each of them.
    std::array<Sym, 3> size_;
};

/// Enters the workgroup's own tile and gives the members their memory. Returns the grid's size.
std::array<Sym, 3> start_tile(KernelWriter& writer, const Group& group, const Layout& layout,
                              const TileOrder& order = {}, int64_t overhang = 0);

}  // namespace weft::lower
