#include "compiler/lower/tile_grid.h"

#include <algorithm>

#include "compiler/bounds/regions.h"
#include "compiler/lower/blocks.h"

namespace weft::lower {
namespace {

/// The axes beyond the grid's share its last one.
constexpr size_t kLastSlot = 2;

/// The rows in each strip, when their count is rounded up so that every thread gets as many tiles.
Sym even_rows(Lowering& lowering, Sym extent, int64_t most_rows, Sym other_tiles) {
    const Sym one = lowering.pipeline.number(1);
    const auto divide_up = [&](Sym a, Sym b) { return (a + b - 1) / b; };
    const Sym units = lowering.compute_units();
    const Sym tiles = ceil_div(extent, most_rows) * other_tiles;
    const Sym strips =
        select(at_most(tiles, one), one, divide_up(divide_up(tiles, units) * units, max(other_tiles, one)));
    return max(divide_up(extent, strips), one);
}

/// The axes that are cut, fastest first. A few planes come before all else, since they often read the same input,
/// which is then still in cache.
std::vector<size_t> grid_order(const Box& region, const Tiling& tiling) {
    constexpr int64_t kFewPlanes = 16;
    std::vector<size_t> order;
    for (size_t axis = region.size(); axis-- > 0;) {
        if (!tiling.axes[axis].index) continue;
        const bool is_plane =
            axis + 2 < region.size() && region[axis].extent().number().value_or(INT64_MAX) <= kFewPlanes;
        order.insert(is_plane ? order.begin() : order.end(), axis);
    }
    return order;
}

/// `tiles` and `counts` are for the axes that are cut, fastest first.
void reorder(KernelWriter& writer, const TileOrder& order, bool starts_with_columns, const Syms& counts, Syms& tiles) {
    constexpr int64_t kBorderTiles = 2;
    const Sym one = writer.pipeline.number(1);
    if (order.band > 1 && starts_with_columns && tiles.size() > 1) {
        const Sym top = tiles[1] / order.band * order.band;
        const Sym height = (counts[1] % order.band).number() == 0
                               ? one * order.band
                               : writer.let("height", max(min(counts[1] - top, one * order.band), one));
        const Sym number = writer.let("number", tiles[1] % order.band * counts[0] + tiles[0]);
        tiles[0] = number / height;
        tiles[1] = top + number % height;
    }
    Sym& slowest = tiles.back();
    if (order.borders_first) {
        const Sym turned = slowest - min(counts.back(), one * kBorderTiles);
        slowest = select(at_most(turned, -one), turned + counts.back(), turned);
    }
    if (order.backwards) slowest = counts.back() - 1 - slowest;
}

}  // namespace

TileGrid::TileGrid(KernelWriter& writer, const Group& group, const Layout& layout, const TileOrder& order,
                   int64_t overhang)
    : writer_(writer), group_(group), tiling_(layout.tiling), order_(order) {
    Pipeline& pipeline = writer.pipeline;
    const Box& region = pipeline.region(group.head.stage).box;
    const std::vector<Tiling::Axis>& axes = tiling_.axes;
    const auto length = [&](size_t axis) {
        return region[axis].high + 1 - axes[axis].first + (axis + 1 == axes.size() ? overhang : 0);
    };
    const auto count = [&](size_t axis) { return max((length(axis) - 1) / axes[axis].size + 1, pipeline.number(0)); };

    axes_ = grid_order(region, tiling_);
    Sym fixed_tiles = pipeline.number(1);
    for (const size_t axis : axes_) {
        if (axes[axis].size.number()) fixed_tiles = fixed_tiles * count(axis);
    }
    size_.fill(pipeline.number(1));
    for (const size_t axis : axes_) {
        if (!axes[axis].size.number()) {
            const Sym rows =
                round_up(even_rows(writer.lowering, length(axis), group.tile[axis], fixed_tiles), group.slide_rows);
            PlanBuilder& plan = writer.lowering.plan;
            plan.bind(axes[axis].size.expr, plan.evaluate(min(rows, pipeline.number(group.tile[axis])).expr));
        }
        Sym& slot = size_[std::min(counts_.size(), kLastSlot)];
        counts_.push_back(count(axis));
        slot = slot * counts_.back();
    }
}

std::array<Sym, 3> TileGrid::size() const {
    Pipeline& pipeline = writer_.pipeline;
    // A tile that takes a step's turns tests the other conditions in each.
    Syms conditions = pipeline.region(group_.head.stage).conditions;
    std::erase_if(conditions, [&](Sym condition) { return !writer_.is_planned(condition.expr); });
    return {select(all_hold(pipeline, conditions), size_[0], pipeline.number(0)), size_[1], size_[2]};
}

index::Substitution TileGrid::tile_at(FunctionRef<Sym(size_t slot)> coordinate) const {
    Syms tiles;
    Sym faster = writer_.pipeline.number(1);  // The tiles of the axes before, in the last slot.
    for (size_t place = 0; place < axes_.size(); ++place) {
        const Sym number = coordinate(std::min(place, kLastSlot)) / faster;
        tiles.push_back(place < kLastSlot || place + 1 == axes_.size() ? number : number % counts_[place]);
        if (place >= kLastSlot) faster = faster * counts_[place];
    }
    if (!axes_.empty()) reorder(writer_, order_, axes_[0] + 1 == tiling_.axes.size(), counts_, tiles);
    index::Substitution values;
    for (size_t place = 0; place < axes_.size(); ++place) {
        const auto& [index, first, size] = tiling_.axes[axes_[place]];
        const Sym tile = tiles[place];
        values[index.value_or(tile).expr] = (size.number() ? tile : tile * (size / group_.slide_rows)).expr;
    }
    return values;
}

index::Substitution TileGrid::own_tile() const {
    return tile_at(
        [&](size_t slot) { return writer_.bind("group", writer_.builder.leaf(Op::GroupId, slot), {0, INT32_MAX}); });
}

index::Substitution TileGrid::tile(Sym number) const {
    const auto along = [&](size_t slot) { return max(size_[slot], writer_.pipeline.number(1)); };
    return tile_at([&](size_t slot) {
        Sym rest = number;
        for (size_t faster = 0; faster < slot; ++faster) rest = rest / along(faster);
        return writer_.let("group", rest % along(slot));
    });
}

void TileGrid::enter(const index::Substitution& tile) const {
    for (const size_t axis : axes_) {
        if (const auto& index = tiling_.axes[axis].index)
            writer_.define(index->expr, writer_.coordinate(writer_.pipeline.sym(tile.at(index->expr))));
    }
}

std::array<Sym, 3> start_tile(KernelWriter& writer, const Group& group, const Layout& layout, const TileOrder& order,
                              int64_t overhang) {
    const TileGrid grid(writer, group, layout, order, overhang);
    grid.enter(grid.own_tile());
    place_group(writer, group, layout);
    return grid.size();
}

}  // namespace weft::lower
