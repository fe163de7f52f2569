// A tile on a GPU: one group. Its threads share each stage's blocks, with a barrier between stages.
#include <algorithm>

#include "compiler/lower/cache_use.h"
#include "compiler/lower/groups.h"
#include "compiler/lower/joint_members.h"
#include "compiler/lower/recurrences.h"
#include "compiler/lower/scans.h"
#include "compiler/lower/shared_points.h"
#include "compiler/lower/teams.h"
#include "compiler/lower/tile_grid.h"
#include "compiler/lower/turns.h"
#include "compiler/lower/updates.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/turns.h"

namespace weft::lower {
namespace {

class TileWriter {
  public:
    TileWriter(Lowering& lowering, const Group& group, const Layout& layout)
        : writer_(lowering, label_of(lowering.pipeline, group)),
          builder_(writer_.builder),
          pipeline_(lowering.pipeline),
          group_(group),
          layout_(layout),
          thread_(writer_.bind("thread", builder_.leaf(Op::LocalId, 0), {0, group.threads - 1})) {}

    void write() {
        writer_.kernel.group[0] = group_.threads;
        overhang_ = find_overhang();
        const std::array<Sym, 3> grid =
            start_tile(writer_, group_, layout_, choose_tile_order(writer_.lowering, group_, layout_), overhang_);
        writer_.kernel.least_resident = choose_residency(writer_.lowering, group_, layout_);
        for_each_turn(writer_, group_, layout_, [&] { write_tile(); });
        writer_.finish(grid);
    }

  private:
    void write_tile() {
        for (size_t first = 0; first < layout_.members.size();) {
            const Kept& kept = layout_.members[first];
            const JointMembers joint = join_members(writer_.lowering, layout_.members, first);
            writer_.siblings = joint.others;
            writer_.when(is_needed(writer_, kept.loops.stage, group_.head.stage),
                         [&] { write_stage(kept.loops, joint.value, kept.box); });
            builder_.barrier();
            first += 1 + joint.others.size();
        }
        writer_.siblings = group_.siblings;
        if (layout_.head.kind == StageKind::Update) {
            write_updates();
        } else {
            write_stage(group_.head, layout_.head.value, layout_.tiling.box);
        }
    }

    /// How far back a row's blocks must start to begin on a word of the head's memory.
    Sym lag_of(Point point) {
        point.back() = layout_.tiling.axes.back().first;
        return writer_.storage_of(group_.head.stage).offset(point) % (4 / bytes_of(layout_.head.type));
    }

    /// Rows of narrow elements that start inside a word would have each block share words with its neighbours, which
    /// some targets pay for in atomics. So such rows lag behind their tile, by at most this much.
    int64_t find_overhang() {
        const Loops& head = group_.head;
        const int bytes = bytes_of(layout_.head.type);
        const bool may_lag = layout_.head.kind == StageKind::Pure && layout_.members.empty() && !head.is_teamed() &&
                             !pipeline_.is_displaced(head.stage) && bytes < 4 && head.block.size() > 1 &&
                             head.block.back() * bytes % 4 == 0 && layout_.tiling.axes.back().index;
        if (!may_lag) return 0;
        Point first;
        for (size_t axis = 0; axis < head.block.size(); ++axis) {
            first.push_back(layout_.tiling.axes[axis].first + pipeline_.algebra.variable("block") * head.block[axis]);
        }
        int64_t most = 0;
        for (const Point& point : points_in(first, head.block)) {
            const auto lag = lag_of(point).number();
            if (!lag) return 0;
            most = std::max(most, *lag);
        }
        return most;
    }

    Point lagged(Point point) {
        if (overhang_ > 0) point.back() = point.back() - lag_of(point);
        return point;
    }

    /// Shares out the blocks of a box, neighbouring threads taking neighbouring blocks. An axis of block 0 is skipped.
    void for_each_block(const Box& box, const std::vector<int>& block, FunctionRef<void(const Point&)> body) {
        Syms counts;
        Sym total = pipeline_.number(1);
        for (size_t axis = 0; axis < box.size(); ++axis) {
            const Sym extent = layout_.tiling.largest(pipeline_, box[axis].extent()).value_or(box[axis].extent());
            counts.push_back(block[axis] == 0 ? pipeline_.number(1)
                                              : max(ceil_div(extent, block[axis]), pipeline_.number(1)));
            total = total * counts.back();
        }
        writer_.loop("block", thread_, total, group_.threads, [&](Sym number) {
            Point first(box.size());
            Syms is_inside;
            for (size_t axis = box.size(); axis-- > 0;) {
                first[axis] =
                    box[axis].low + writer_.let("place", axis == 0 ? number : number % counts[axis]) * block[axis];
                number = number / counts[axis];
                if (block[axis] > 0) is_inside.push_back(box[axis].high - first[axis]);
            }
            writer_.when(writer_.all_hold(is_inside), [&] { body(first); });
        });
    }

    static Box block_at(const Point& first, const std::vector<int>& block) {
        Box box;
        for (size_t axis = 0; axis < first.size(); ++axis)
            box.push_back({first[axis], first[axis] + (block[axis] - 1)});
        return box;
    }

    void write_stage(const Loops& loops, Expr value, const Box& box) {
        const Box& region = pipeline_.region(loops.stage).box;
        if (loops.is_teamed() && loops.lanes < group_.threads && loops.stage == group_.head.stage) {
            Syms most;
            for (const Bounds& bounds : box)
                most.push_back(max(layout_.tiling.largest(pipeline_, bounds.extent()).value_or(bounds.extent()),
                                   pipeline_.number(1)));
            return write_shared_stage(writer_, loops, layout_.head, intersection(box, region), most);
        }
        if (loops.is_teamed()) return write_teamed(loops, value, intersection(box, region));
        if (takes_short_turns(loops)) return write_short_turn(loops, value, box);

        // Whole planes and channels stay together at a border.
        std::vector<bool> may_shrink;
        std::vector<int> planes;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            may_shrink.push_back(box[axis] != region[axis] || region[axis].extent().number() != loops.block[axis]);
            planes.push_back(may_shrink.back() ? 1 : loops.block[axis]);
        }
        const Interior interior = find_interior(pipeline_, loops.stage, value, may_shrink);
        Box inside = interior_for(pipeline_, loops.stage, interior, box);
        Box reach = region;
        if (overhang_ > 0) {
            inside.back().low = inside.back().low + overhang_;
            reach.back().high = reach.back().high + overhang_;
        }
        for_each_block(box, loops.block, [&](const Point& first) {
            writer_.when(lies_in(block_at(first, loops.block), inside), [&] {
                std::vector<Point> points = points_in(first, loops.block);
                for (Point& point : points) point = lagged(point);
                if (loops.run > 1 && can_team(pipeline_, value)) {
                    const auto alone = [](Op, ir::Value total) { return total; };
                    const Team one{pipeline_.number(0), 1, loops.run, alone};
                    writer_.values(
                        outer_reductions(pipeline_, elements_at(pipeline_, loops.stage, interior.value, points)), &one);
                }
                write_elements(writer_, loops.stage, interior.value, points);
            });
        });
        writer_.when(builder_.op(Op::Not, {lies_in(box, inside)}), [&] {
            const Box part = intersection(box, reach);
            for_each_outside(part, blocks_in(inside, box, part, loops.block), may_shrink,
                             [&](const Point& point) { write_border(loops.stage, value, points_in(point, planes)); });
        });
    }

    /// Whether the kernel takes a step's turns, with no more than one element of each line for a thread.
    bool takes_short_turns(const Loops& loops) const {
        if (!turns_in_kernel(pipeline_, writer_.lowering.machine, group_, layout_.tiling)) return false;
        const Stage& stepped = pipeline_.stage(pipeline_.steps.at(group_.head.stage).stepped);
        const Box& region = pipeline_.region(loops.stage).box;
        for (size_t axis = 0; axis < loops.block.size(); ++axis) {
            // Blocks along a row are aligned, and so may start before it does.
            const bool is_of_lines = loops.stage == group_.head.stage && is_free(stepped, axis) &&
                                     axis + 1 < region.size() && layout_.tiling.axes[axis].first == region[axis].low;
            if (loops.block[axis] > 1 && !is_of_lines) return false;
        }
        return true;
    }

    /// Finding the border would take longer than it saves. The lines of a block still take a guard's branch together.
    void write_short_turn(const Loops& loops, Expr value, const Box& box) {
        const Box& region = pipeline_.region(loops.stage).box;
        const graph::Node node = pipeline_[value];
        for_each_block(box, loops.block, [&](const Point& first) {
            writer_.when(lies_in(block_at(first, std::vector(first.size(), 1)), region), [&] {
                const std::vector<Point> points = points_within(region, first, loops.block);
                const auto write = [&](Expr part) { write_elements(writer_, loops.stage, part, points); };
                const ExprList guards = node.op == Op::If && points.size() > 1
                                            ? elements_at(pipeline_, loops.stage, node.operands[0], points)
                                            : ExprList();
                if (guards.empty() || std::ranges::count(guards, guards[0]) < std::ssize(guards)) return write(value);
                writer_.branch(
                    writer_.value(guards[0]), [&] { write(node.operands[1]); }, [&] { write(node.operands[2]); });
            });
        });
    }

    void write_border(StageId id, Expr value, const std::vector<Point>& points) {
        if (overhang_ == 0) return write_elements(writer_, id, value, points);
        for (const Point& point : points) {
            const Point moved = lagged(point);
            writer_.when(lies_in({{moved.back(), moved.back()}}, {pipeline_.region(id).box.back()}),
                         [&] { write_elements(writer_, id, value, {moved}); });
        }
    }

    ir::Value lies_in(const Box& inner, const Box& outer) {
        Syms conditions;
        for (size_t axis = 0; axis < inner.size(); ++axis) {
            conditions.insert(conditions.end(),
                              {inner[axis].low - outer[axis].low, outer[axis].high - inner[axis].high});
        }
        return writer_.all_hold(conditions);
    }

    /// What the blocks of `tile` that lie in `inside` cover. Even when empty, it divides each axis of `part` in three.
    Box blocks_in(const Box& inside, const Box& tile, const Box& part, const std::vector<int>& block) {
        Box covered;
        for (size_t axis = 0; axis < tile.size(); ++axis) {
            const Sym origin = tile[axis].low;
            const Sym first =
                origin + round_up(max(min(inside[axis].low, part[axis].high + 1), origin) - origin, block[axis]);
            const Sym end = origin + (max(min(inside[axis].high, tile[axis].high) + 1, origin) - origin) / block[axis] *
                                         block[axis];
            const Sym low = writer_.let("low", max(min(first, part[axis].high + 1), part[axis].low));
            covered.push_back({low, writer_.let("high", max(min(end, part[axis].high + 1), low) - 1)});
        }
        return covered;
    }

    /// Shares out the points of `box` that are not in `hole`, one to a thread, a side at a time. Left to the threads
    /// whose blocks they are in, they would hold the whole group up.
    void for_each_outside(const Box& box, const Box& hole, const std::vector<bool>& is_cut,
                          FunctionRef<void(const Point&)> body) {
        const Sym zero = pipeline_.number(0);
        writer_.loop("side", zero, zero + 2 * std::count(is_cut.begin(), is_cut.end(), true), 1, [&](Sym side) {
            Box strip = box;
            Sym count = zero + 1;
            for (int64_t axis = 0, own = 0; axis < std::ssize(box); ++axis) {
                if (!is_cut[axis]) continue;
                const auto choose = [&](Sym earlier, Sym before, Sym after, Sym later) {
                    const auto up_to = [&](int64_t number) { return at_most(side, zero + own + number); };
                    return writer_.let(
                        "end", select(up_to(-1), earlier, select(up_to(0), before, select(up_to(1), after, later))));
                };
                const auto [whole, middle] = std::pair(box[axis], hole[axis]);
                strip[axis] = {choose(whole.low, whole.low, middle.high + 1, middle.low),
                               choose(whole.high, middle.low - 1, whole.high, middle.high)};
                count = count * max(strip[axis].extent(), zero);
                own += 2;
            }
            writer_.loop("point", thread_, count, group_.threads, [&](Sym number) {
                Point point(box.size());
                const auto outermost =
                    static_cast<size_t>(std::find(is_cut.begin(), is_cut.end(), true) - is_cut.begin());
                for (size_t axis = box.size(); axis-- > 0;) {
                    const Sym extent = is_cut[axis] ? max(strip[axis].extent(), zero + 1) : zero + 1;
                    const Sym place = strip[axis].low + (axis == outermost ? number : number % extent);
                    point[axis] = is_cut[axis] ? writer_.let("place", place) : box[axis].low;
                    number = number / extent;
                }
                body(point);
            });
        });
    }

    void write_teamed(const Loops& loops, Expr value, const Box& box) {
        for_each_point(writer_, box, loops.block, [&](const Point& first) {
            const auto join = [&](Op op, ir::Value part) { return join_team(writer_, op, part); };
            const Team team{thread_, group_.threads, loops.run, join};
            const std::vector<Point> points = points_within(box, first, loops.block);
            const ir::Values totals = writer_.values(elements_at(pipeline_, loops.stage, value, points), &team);
            const auto step = pipeline_.steps.find(loops.stage);
            if (step != pipeline_.steps.end() && step->second.reads_own_element) builder_.barrier();
            writer_.when(writer_.all_hold({-thread_}), [&] { store_elements(writer_, loops.stage, points, totals); });
        });
    }

    void write_updates() {
        const Loops& loops = group_.head;
        std::vector<int> block;
        for (size_t axis = 0; axis < layout_.head.rank; ++axis) block.push_back(is_free(layout_.head, axis) ? 1 : 0);
        const Box& region = pipeline_.region(loops.stage).box;
        if (const auto scan = loops.is_teamed() ? as_scan(pipeline_, loops.stage, layout_.head) : std::nullopt) {
            return for_each_point(writer_, intersection(layout_.tiling.box, region), block,
                                  [&](const Point& point) { write_scan(writer_, loops, layout_.head, *scan, point); });
        }
        if (const auto lines = loops.is_teamed() ? as_recurrence(pipeline_, loops.stage, layout_.head) : std::nullopt)
            return write_recurrence(writer_, loops, layout_.head, *lines, intersection(layout_.tiling.box, region));
        for_each_block(layout_.tiling.box, block, [&](const Point& point) {
            Syms is_inside;
            for (size_t axis = 0; axis < point.size(); ++axis) {
                if (block[axis] > 0) is_inside.push_back(region[axis].high - point[axis]);
            }
            writer_.when(writer_.all_hold(is_inside),
                         [&] { write_update(writer_, loops.stage, layout_.head, {point}, loops.run); });
        });
    }

    KernelWriter writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const Group& group_;
    const Layout& layout_;
    Sym thread_;
    int64_t overhang_ = 0;
};

}  // namespace

void lower_gpu_group(Lowering& lowering, const Group& group, const Layout& layout) {
    TileWriter(lowering, group, layout).write();
}

}  // namespace weft::lower
