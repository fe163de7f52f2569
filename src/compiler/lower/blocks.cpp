#include "compiler/lower/blocks.h"

#include <algorithm>
#include <map>

#include "compiler/analysis/running_windows.h"
#include "compiler/bounds/regions.h"

namespace weft::lower {
namespace {

void loop_from_axis(KernelWriter& writer, const Box& box, const std::vector<int>& steps, Point point,
                    FunctionRef<void(const Point&)> body) {
    const size_t axis = point.size();
    if (axis == box.size()) return body(point);
    const auto next = [&](Sym at) {
        Point longer = point;
        longer.push_back(at);
        loop_from_axis(writer, box, steps, std::move(longer), body);
    };
    if (steps[axis] == 0) return next(box[axis].low);
    if (steps[axis] == 1) return writer.loop("i", box[axis].low, box[axis].high + 1, 1, next);
    // Counting blocks keeps their alignment in sight.
    writer.loop("block", writer.pipeline.number(0), ceil_div(box[axis].extent(), steps[axis]), 1,
                [&](Sym i) { next(box[axis].low + i * steps[axis]); });
}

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

std::vector<Point> points_within(const Box& box, const Point& first, const std::vector<int>& block) {
    std::vector<Point> points = points_in(first, block);
    for (Point& point : points) {
        for (size_t axis = 0; axis < point.size(); ++axis)
            point[axis] = point[axis] == first[axis] ? first[axis] : min(point[axis], box[axis].high);
    }
    return points;
}

ExprList elements_at(Pipeline& pipeline, StageId id, Expr value, const std::vector<Point>& points) {
    ExprList elements;
    for (const Point& point : points) {
        const Expr element = at_point(pipeline, pipeline.stage(id), value, point);
        const ExprList parts = pipeline[element].op == Op::Tuple ? pipeline[element].operands : ExprList{element};
        elements.insert(elements.end(), parts.begin(), parts.end());
    }
    return run_windows(pipeline, std::move(elements));
}

void at_row_start(KernelWriter& writer, StageId id, const Point& point, FunctionRef<void(const Point& row)> body) {
    writer.when(writer.all_hold({writer.pipeline.region(id).box.back().low - point.back()}),
                [&] { body({point.begin(), point.end() - 1}); });
}

void store_elements(KernelWriter& writer, StageId id, const std::vector<Point>& points, const ir::Values& values,
                    uint8_t flags) {
    const size_t count = values.size() / points.size();
    for (size_t part = 0; part < count; ++part) {
        const StageId stage = part == 0 ? id : writer.siblings[part - 1];
        const bool is_alike = bytes_of(writer.pipeline.stage(stage).type) == bytes_of(writer.pipeline.stage(id).type) &&
                              (part == 0 || writer.pipeline.homes.contains(stage));
        for (size_t i = 0; i < points.size(); ++i) {
            const ir::Value value = values[i * count + part];
            if (writer.pipeline.stage(stage).rank == points[i].size()) {
                writer.store(stage, points[i], value, is_alike ? flags : 0);
            } else {
                at_row_start(writer, id, points[i], [&](const Point& row) { writer.store(stage, row, value); });
            }
        }
    }
}

void write_elements(KernelWriter& writer, StageId id, Expr value, const std::vector<Point>& points) {
    store_elements(writer, id, points, writer.values(elements_at(writer.pipeline, id, value, points)));
}

Box interior_for(Pipeline& pipeline, StageId id, const Interior& interior, const Box& block) {
    index::Spans spans(pipeline.algebra, pipeline.stage(id).variables, block);
    Box box;
    for (const Bounds& bounds : interior.box) {
        box.push_back({spans.of(bounds.low.expr).high.value_or(pipeline.number(INT32_MAX)),
                       spans.of(bounds.high.expr).low.value_or(pipeline.number(INT32_MIN))});
    }
    return box;
}

void for_each_point(KernelWriter& writer, const Box& box, const std::vector<int>& steps,
                    FunctionRef<void(const Point&)> body) {
    loop_from_axis(writer, box, steps, {}, body);
}

Box intersection(const Box& a, const Box& b) {
    Box both;
    for (size_t axis = 0; axis < a.size(); ++axis)
        both.push_back({max(a[axis].low, b[axis].low), min(a[axis].high, b[axis].high)});
    return both;
}

std::array<Sym, 3> start_tile(KernelWriter& writer, const Group& group, const Layout& layout,
                              const TileOrder& tile_order, int64_t overhang) {
    Pipeline& pipeline = writer.pipeline;
    const Region& region = pipeline.region(group.head.stage);
    const std::vector<Tiling::Axis>& axes = layout.tiling.axes;
    const auto length = [&](size_t axis) {
        return region.box[axis].high + 1 - axes[axis].first + (axis + 1 == axes.size() ? overhang : 0);
    };
    const auto count = [&](size_t axis, Sym size) { return max((length(axis) - 1) / size + 1, pipeline.number(0)); };

    Sym fixed_tiles = pipeline.number(1);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis].index && axes[axis].size.number()) fixed_tiles = fixed_tiles * count(axis, axes[axis].size);
    }
    std::array<Sym, 3> grid = {pipeline.number(1), pipeline.number(1), pipeline.number(1)};
    const std::vector<size_t> order = grid_order(pipeline.region(group.head.stage).box, layout.tiling);
    Syms tiles;
    Syms counts;
    for (size_t place = 0; place < order.size(); ++place) {
        const size_t axis = order[place];
        const auto& [index, first, size] = axes[axis];
        PlanBuilder& plan = writer.lowering.plan;
        if (!size.number()) {
            const Sym rows =
                round_up(even_rows(writer.lowering, length(axis), group.tile[axis], fixed_tiles), group.slide_rows);
            plan.bind(size.expr, plan.evaluate(min(rows, pipeline.number(group.tile[axis])).expr));
        }
        // The axes beyond the grid's share its last one.
        const size_t slot = std::min<size_t>(place, 2);
        const Sym number = writer.bind("group", writer.builder.leaf(Op::GroupId, slot), {0, INT32_MAX}) / grid[slot];
        counts.push_back(count(axis, size));
        tiles.push_back(slot < 2 || place + 1 == order.size() ? number : number % counts.back());
        grid[slot] = grid[slot] * counts.back();
    }
    if (!order.empty()) reorder(writer, tile_order, order[0] + 1 == axes.size(), counts, tiles);
    for (size_t place = 0; place < order.size(); ++place) {
        const auto& [index, first, size] = axes[order[place]];
        const Sym tile = tiles[place];
        writer.define(index.value_or(tile).expr,
                      writer.coordinate(size.number() ? tile : tile * (size / group.slide_rows)));
    }
    Syms conditions = region.conditions;  // A tile that takes a step's turns tests the rest in each.
    std::erase_if(conditions, [&](Sym condition) { return !writer.is_planned(condition.expr); });
    grid[0] = select(all_hold(pipeline, conditions), grid[0], pipeline.number(0));

    place_group(writer, group, layout);
    return grid;
}

void place_group(KernelWriter& writer, const Group& group, const Layout& layout) {
    Pipeline& pipeline = writer.pipeline;
    writer.will_write(group.head.stage);
    writer.siblings = group.siblings;
    for (const StageId sibling : group.siblings) writer.will_write(sibling);
    std::map<size_t, ir::BufferId> buffers;  // By slot.
    for (const Kept& kept : layout.members) {
        Storage storage = Storage::packed(pipeline, kept.origin, kept.extents, kept.gaps);
        const Expr is_used = all_hold(pipeline, pipeline.region(kept.loops.stage).conditions);
        if (!storage.size.number()) storage.size = select(is_used, storage.size, pipeline.number(1));
        if (kept.ring) {
            storage.ring_axis = kept.ring->axis;
            storage.ring_rows = kept.ring->rows;
        }
        const auto held = buffers.find(kept.slot);
        buffers[kept.slot] = writer.keep(kept.loops.stage, std::move(storage),
                                         held == buffers.end() ? std::nullopt : std::optional(held->second));
    }
}

ir::Value is_needed(KernelWriter& writer, StageId member, StageId head) {
    const Syms& known = writer.pipeline.region(head).conditions;
    Syms open = writer.pipeline.region(member).conditions;
    std::erase_if(open, [&](Sym condition) {
        return std::any_of(known.begin(), known.end(), [&](Sym fact) { return proves_at_most(fact, condition); });
    });
    return writer.all_hold(open);
}

std::string label_of(Pipeline& pipeline, const Group& group) {
    std::string label;
    for (const Loops& member : group.members) label += pipeline.stage(member.stage).name + ", ";
    for (const StageId sibling : group.siblings) label += pipeline.stage(sibling).name + ", ";
    return label + pipeline.stage(group.head.stage).name;
}

}  // namespace weft::lower
