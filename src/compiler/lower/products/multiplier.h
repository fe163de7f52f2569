// How the threads of a GPU group share the product of some panels.
#pragma once

#include <memory>
#include <span>

#include "compiler/lower/products/panel.h"

namespace weft::lower {

/// One stage of some panels, from `first` along their depth.
struct Operands {
    std::span<const Panel> panels;
    Sym stage;
    Sym first;
};

/// A thread's totals are those of its `rows` and `columns`, row by row.
class Multiplier {
  public:
    virtual ~Multiplier() = default;

    Syms rows;     ///< Positions in the tile.
    Syms columns;  ///< Likewise, in aligned runs of `run` neighbours.
    int run = 1;

    /// Adds `depth` terms. Only the first `count` of them exist, and zeros pad the rest.
    virtual ir::Values multiply(const Operands& left, const Operands& right, int depth, Sym count,
                                ir::Values totals) = 0;
    /// As `multiply`, with left operands that lie like the totals of another multiplier. Only matrix units can.
    virtual ir::Values multiply_held(const ir::Values& left, const Operands& right, ir::Values totals) = 0;
    /// Waits until no more than `pending` multiplications are unfinished.
    virtual ir::Values await(ir::Values totals, int pending) = 0;
    /// Puts finished totals where they are best stored from, as this type and in rows that are aligned or not. Only
    /// then do `rows` and `columns` hold.
    virtual ir::Values arrange(ir::Values totals, Type /*stored*/, bool /*is_aligned*/) { return totals; }
    /// Joins one value for each of `rows` with those of the other threads that hold the row.
    virtual ir::Values join_rows(Op op, ir::Values values) = 0;
};

/// Two multipliers with the same `narrowest` give each thread the same rows.
std::unique_ptr<Multiplier> thread_multiplier(KernelWriter& writer, const Contraction& contraction,
                                              const ProductTile& tile, int columns, int narrowest);
/// Gives each thread the totals that it has in `other`.
std::unique_ptr<Multiplier> thread_multiplier_like(KernelWriter& writer, const Contraction& contraction,
                                                   const Multiplier& other);
/// With `whole_rows`, each row belongs to one subgroup, or one warp.
std::unique_ptr<Multiplier> subgroup_multiplier(KernelWriter& writer, const ProductTile& tile, int columns,
                                                bool whole_rows);
std::unique_ptr<Multiplier> unit_multiplier(KernelWriter& writer, const ProductTile& tile, int columns,
                                            bool whole_rows);

/// Returns the number of the thread's group of four warps, in a way that shows the driver that a warp shares it.
Sym warp_group_of(KernelWriter& writer, int threads);

}  // namespace weft::lower
