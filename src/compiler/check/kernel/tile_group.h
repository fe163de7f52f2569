// Tiles: small matrices that a group's threads hold between them, in registers.
#pragma once

#include <map>

#include "compiler/graph/expr.h"
#include "compiler/ir/term.h"

namespace weft::check {

struct TileShape {
    int rows = 1;
    int columns = 1;

    bool operator==(const TileShape&) const = default;
};

struct Tile {
    TileShape shape;
    ir::Values slots;  ///< This thread's, row by row.
};

/// Every tile is laid out as the totals of CUDA's matrix units are, on every device: 32 threads take 16 rows, and of
/// each 8 columns a thread holds two. A slot beyond the tile repeats its last row or column.
class TileGroup {
  public:
    static constexpr int kWarp = 32;

    struct Slot {
        int row = 0;
        int column = 0;
    };
    /// Gives an element by its place. `is_inside` promises that the whole tile exists.
    using Source = FunctionRef<ir::Value(ir::Term row, ir::Term column, bool is_inside)>;

    /// One side of a product, in shared memory.
    struct Panel {
        TileShape shape;
        ir::BufferId buffer = 0;
        int pitch = 0;
    };

    explicit TileGroup(ir::Builder& builder) : builder_(builder) {}

    int threads() const;
    std::vector<Slot> slots_of(TileShape shape) const;
    /// An axis of length 1 stretches.
    ir::Value held(const Tile& tile, Slot slot) const;
    ir::Term row(TileShape shape, Slot slot) const;
    ir::Term column(TileShape shape, Slot slot) const;
    /// Whether the slot is no repeat.
    ir::Term owns(TileShape shape, Slot slot) const;

    Tile reduce(const Tile& tile, graph::Reduction reduction, int axis);

    /// A product's sides, 0 and 1, are staged between two barriers.
    Panel stage(const Tile& tile, int side);
    Panel stage(TileShape shape, Type type, int side, ir::Value is_inside, Source source);
    Tile multiply_add(const Panel& left, const Panel& right, Tile totals);

  private:
    ir::Term thread() const;
    ir::Term raw_row(int slot) const;
    ir::Term raw_column(int slot) const;
    int rows_in_round() const { return threads() / 2; }
    int column_slots(TileShape shape) const { return shape.columns == 1 ? 1 : (shape.columns + 7) / 8 * 2; }
    ir::Value offset(ir::Term line, int pitch, ir::Term within) const;
    ir::BufferId scratch(Type type, int side, int elements);
    Panel panel_for(TileShape shape, Type type, int side);
    ir::Values multiply_on_threads(const Panel& left, const Panel& right, const Tile& totals);
    ir::Values multiply_on_units(const Panel& left, const Panel& right, Tile totals);

    ir::Builder& builder_;
    std::map<std::pair<Type, int>, ir::BufferId> scratch_;  ///< Every operation of a kernel uses the same.
};

}  // namespace weft::check
