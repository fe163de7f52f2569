#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::interpreter {

/// A stage's coordinates. Those past its rank are 0.
using Point = std::array<int32_t, 8>;

/// The known values of a stage that has no bounds, in small tiles that are made as they are needed.
class Memo {
  public:
    explicit Memo(uint32_t rank);

    /// Null when the value is not known.
    const uint64_t* find(const Point& point);
    void set(const Point& point, uint64_t bits);

    size_t bytes() const { return tiles_ * sizeof(Tile); }
    void clear();

  private:
    struct Tile {
        Point corner = {};
        uint64_t known = 0;
        std::array<uint64_t, 64> values = {};
    };

    bool holds(const Tile& tile, const Point& point) const;
    Tile* tile_of(const Point& point);
    uint32_t cell_of(const Point& point) const;
    /// Where the point's tile is in `table_`, or would be.
    size_t slot_of(const Point& point) const;
    void grow();

    uint32_t rank_;
    Point cell_bits_ = {};  ///< For each axis, how many low bits of a coordinate choose the cell.
    Point corner_masks_ = {};
    std::vector<std::unique_ptr<Tile>> table_;  ///< Open addressing; a power of two, at most half full.
    size_t tiles_ = 0;
    Tile* latest_ = nullptr;  ///< The next point most often lies in it too.
};

}  // namespace weft::interpreter
