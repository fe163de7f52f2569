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
    std::erase_if(open, [&](Sym condition) { return implies(known, condition); });
    return writer.all_hold(open);
}

std::string label_of(Pipeline& pipeline, const Group& group) {
    std::string label;
    for (const Loops& member : group.members) label += pipeline.stage(member.stage).name + ", ";
    for (const StageId sibling : group.siblings) label += pipeline.stage(sibling).name + ", ";
    return label + pipeline.stage(group.head.stage).name;
}

}  // namespace weft::lower
