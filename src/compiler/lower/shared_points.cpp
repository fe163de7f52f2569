#include "compiler/lower/shared_points.h"

#include <algorithm>

#include "compiler/analysis/dependences.h"
#include "compiler/index/constraints.h"
#include "compiler/lower/teams.h"
#include "compiler/lower/updates.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft::lower {
namespace {

/// Numbers the points of a box. All axes but the outermost take their bounds, which are mostly constants, and so cheap
/// to divide by.
class Numbering {
  public:
    Numbering(KernelWriter& writer, const Box& box, const Syms& most)
        : writer_(writer), box_(box), most_(most), count_(writer.pipeline.number(1)) {
        while (outermost_ + 1 < box.size() && most[outermost_].number() == 1) ++outermost_;
        for (size_t axis = outermost_; axis < box.size(); ++axis) {
            const Sym bound = most[axis];
            count_ = count_ * (axis == outermost_ ? max(min(box[axis].extent(), bound), bound * 0) : bound);
        }
    }

    Sym count() const { return count_; }

    /// Returns a point, and adds what must be at least 0 for it to lie in the box.
    Point point_of(Sym number, Syms& margins) const {
        Point point(box_.size());
        for (size_t axis = box_.size(); axis-- > 0;) {
            const Sym place = most_[axis].number() == 1 ? number * 0
                              : axis == outermost_      ? number
                                                        : number % most_[axis];
            point[axis] = box_[axis].low + writer_.let("place", place);
            number = number / most_[axis];
            if (axis != outermost_) margins.push_back(box_[axis].high - point[axis]);
        }
        return point;
    }

  private:
    KernelWriter& writer_;
    const Box& box_;
    const Syms& most_;
    size_t outermost_ = 0;
    Sym count_;
};

/// Joins the parts of each `size` neighbouring threads, giving each of them the total.
ir::Value join_neighbours(KernelWriter& writer, int size, Op subgroup_op, ir::Value part,
                          std::map<Type, ir::BufferId>& buffers) {
    ir::Builder& builder = writer.builder;
    const Type type = builder.type_of(part);
    const Op op = subgroup_op == Op::SubgroupSum ? Op::Add : subgroup_op == Op::SubgroupMin ? Op::Min : Op::Max;
    const int lanes = writer.lowering.machine.subgroup_lanes;
    if (size == static_cast<int>(writer.kernel.group[0])) return join_team(writer, subgroup_op, part);
    if (size == lanes) return builder.emit({.op = subgroup_op, .operands = {part}}, {type})[0];
    const Sym thread = thread_of(writer);
    if (size < lanes) {
        for (int distance = size / 2; distance > 0; distance /= 2) {
            const ir::Value other = builder.op(Op::Xor, {writer.coordinate(thread % lanes), builder.i32(distance)});
            part =
                builder.op(op, {part, builder.emit({.op = Op::SubgroupShuffle, .operands = {part, other}}, {type})[0]});
        }
        return part;
    }
    if (!buffers.contains(type))
        buffers[type] = writer.add_shared("parts", type, writer.pipeline.number(writer.kernel.group[0]));
    const ir::Value always = builder.boolean(true);
    builder.store(buffers[type], writer.offset(thread), always, part);
    builder.barrier();
    ir::Values parts;
    for (int member = 0; member < size; ++member)
        parts.push_back(builder.load(buffers[type], writer.offset(thread / size * size + member), always));
    for (; parts.size() > 1; parts.resize(parts.size() / 2)) {
        for (size_t i = 0; i < parts.size() / 2; ++i) parts[i] = builder.op(op, {parts[2 * i], parts[2 * i + 1]});
    }
    builder.barrier();
    return parts[0];
}

/// Whether a term of a step's reductions may be the very element that the step writes.
bool may_reduce_own_element(Pipeline& pipeline, StageId id, const Stage& stage) {
    const auto step = pipeline.steps.find(id);
    if (step == pipeline.steps.end() || !step->second.reads_own_element) return false;
    const Box& box = pipeline.region(id).box;
    const ExprList& site = pipeline.is_displaced(id) ? step->second.site : stage.variables;
    return std::ranges::any_of(
        accesses_in(pipeline, outer_reductions(pipeline, {stage.value})), [&](const Access& access) {
            const graph::Node read = pipeline[access.read];
            if (pipeline.owner_of(read.stage()) != pipeline.owner_of(id)) return false;
            index::Constraints meeting{.margins = margins_of(pipeline, access.ranges)};
            for (size_t axis = 0; axis < stage.rank; ++axis) {
                const Sym place = pipeline.sym(stage.variables[axis]);
                meeting.margins.insert(meeting.margins.end(), {place - box[axis].low, box[axis].high - place});
            }
            for (size_t axis = 0; axis < site.size(); ++axis)
                meeting.zeros.push_back(pipeline.sym(read.operands[axis]) - pipeline.sym(site[axis]));
            return may_hold(pipeline.algebra, meeting);
        });
}

/// The threads that join totals together go through the loop together.
void write_in_teams(KernelWriter& writer, const Loops& loops, const Stage& stage, const Box& box, const Syms& most) {
    Pipeline& pipeline = writer.pipeline;
    const auto threads = static_cast<int>(writer.kernel.group[0]);
    const int size = loops.lanes;
    const bool must_wait = may_reduce_own_element(pipeline, loops.stage, stage);
    const int lanes = writer.lowering.machine.subgroup_lanes;
    const int together = size <= lanes && lanes <= threads && !must_wait ? lanes : threads;
    Box blocks = box;
    Syms most_blocks = most;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        blocks[axis].high = box[axis].low + (box[axis].high - box[axis].low) / loops.block[axis];
        most_blocks[axis] = ceil_div(most[axis], loops.block[axis]);
    }
    const Numbering numbering(writer, blocks, most_blocks);
    const Sym thread = thread_of(writer);
    const Sym first = together == threads ? pipeline.number(0) : thread / together * (together / size);
    writer.loop("teams", first, numbering.count(), threads / size, [&](Sym base) {
        const Sym number = base + thread % together / size;
        Syms margins = {numbering.count() - 1 - number};
        Point point = numbering.point_of(number, margins);
        const ir::Value is_inside = writer.all_hold(margins);
        // The others repeat a point, and drop the result.
        for (size_t axis = 0; axis < point.size(); ++axis) {
            const Sym block = writer.let("place", min(point[axis], blocks[axis].high));
            point[axis] = box[axis].low + (block - box[axis].low) * loops.block[axis];
        }
        const std::vector<Point> points = points_within(box, point, loops.block);
        const auto join = [&](Op op, ir::Value part) {
            return join_neighbours(writer, size, op, part, writer.team_parts);
        };
        const Team team{thread % size, size, loops.run, join};
        const ExprList elements = elements_at(pipeline, loops.stage, stage.value, points);
        writer.values(outer_reductions(pipeline, elements), &team);
        if (must_wait) writer.builder.barrier();
        writer.when(writer.builder.op(Op::And, {is_inside, writer.all_hold({-team.member})}),
                    [&] { store_elements(writer, loops.stage, points, writer.values(elements)); });
    });
}

}  // namespace

void share_points(KernelWriter& writer, const Box& box, const Syms& most, FunctionRef<void(const Point&)> body) {
    const Numbering numbering(writer, box, most);
    writer.loop("point", thread_of(writer), numbering.count(), writer.kernel.group[0], [&](Sym number) {
        Syms margins;
        const Point point = numbering.point_of(number, margins);
        writer.when(writer.all_hold(margins), [&] { body(point); });
    });
}

void write_shared_stage(KernelWriter& writer, const Loops& loops, const Stage& stage, const Box& box,
                        const Syms& most) {
    Pipeline& pipeline = writer.pipeline;
    if (loops.is_teamed()) return write_in_teams(writer, loops, stage, box, most);
    share_points(writer, box, most, [&](const Point& point) {
        if (stage.kind == StageKind::Update) return write_update(writer, loops.stage, stage, {point}, loops.run);
        if (loops.run > 1 && can_team(pipeline, stage.value)) {
            const auto alone = [](Op, ir::Value total) { return total; };
            const Team one{pipeline.number(0), 1, loops.run, alone};
            writer.values(outer_reductions(pipeline, elements_at(pipeline, loops.stage, stage.value, {point})), &one);
        }
        write_elements(writer, loops.stage, stage.value, {point});
    });
}

}  // namespace weft::lower
