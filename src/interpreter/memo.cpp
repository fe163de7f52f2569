#include "interpreter/memo.h"

#include <algorithm>
#include <utility>

namespace weft::interpreter {

Memo::Memo(uint32_t rank) : rank_(rank), table_(2) {
    // A tile is 64, 8 x 8 or 4 x 4 x 4 cells: a short axis, such as colour, then wastes little.
    const uint32_t tiled_axes = std::min(rank, 3U);
    for (uint32_t axis = 0; axis < rank; ++axis) {
        cell_bits_[axis] = axis + tiled_axes >= rank ? static_cast<int32_t>(6 / tiled_axes) : 0;
        corner_masks_[axis] = -(1 << cell_bits_[axis]);
    }
}

uint32_t Memo::cell_of(const Point& point) const {
    uint32_t cell = 0;
    for (uint32_t axis = 0; axis < rank_; ++axis)
        cell = (cell << cell_bits_[axis]) | (point[axis] & ~corner_masks_[axis]);
    return cell;
}

size_t Memo::slot_of(const Point& point) const {
    uint64_t hash = 0;
    for (uint32_t axis = 0; axis < rank_; ++axis) {
        hash = (hash + static_cast<uint32_t>(point[axis] >> cell_bits_[axis])) * 0x9E3779B97F4A7C15ULL;
    }
    for (size_t slot = hash >> 32U;; ++slot) {
        slot &= table_.size() - 1;
        if (!table_[slot] || holds(*table_[slot], point)) return slot;
    }
}

bool Memo::holds(const Tile& tile, const Point& point) const {
    int32_t difference = 0;
    for (uint32_t axis = 0; axis < rank_; ++axis) difference |= tile.corner[axis] ^ (point[axis] & corner_masks_[axis]);
    return difference == 0;
}

Memo::Tile* Memo::tile_of(const Point& point) {
    if (latest_ == nullptr || !holds(*latest_, point)) latest_ = table_[slot_of(point)].get();
    return latest_;
}

const uint64_t* Memo::find(const Point& point) {
    const Tile* tile = tile_of(point);
    const uint32_t cell = cell_of(point);
    return tile != nullptr && ((tile->known >> cell) & 1U) != 0 ? &tile->values[cell] : nullptr;
}

void Memo::set(const Point& point, uint64_t bits) {
    if (tile_of(point) == nullptr) {
        if (2 * ++tiles_ > table_.size()) grow();
        latest_ = (table_[slot_of(point)] = std::make_unique<Tile>()).get();
        for (uint32_t axis = 0; axis < rank_; ++axis) latest_->corner[axis] = point[axis] & corner_masks_[axis];
    }
    const uint32_t cell = cell_of(point);
    latest_->known |= uint64_t{1} << cell;
    latest_->values[cell] = bits;
}

void Memo::grow() {
    for (auto& tile : std::exchange(table_, std::vector<std::unique_ptr<Tile>>(2 * table_.size()))) {
        if (!tile) continue;
        const size_t slot = slot_of(tile->corner);
        table_[slot] = std::move(tile);
    }
}

void Memo::clear() { *this = Memo(rank_); }

}  // namespace weft::interpreter
