#include "compiler/schedule/kernel_loops.h"

#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/stretches.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/regions.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft {
namespace {

/// Works out which box of each array a workgroup would hold.
class Holder {
  public:
    Holder(Pipeline& pipeline, const KernelLoop& loop) : pipeline_(pipeline), loop_(loop), site_(loop.body.site) {}

    /// Nothing unless the box has a known size.
    std::optional<HeldArray> box_of(StageId array) const {
        if (pipeline_.rings.contains(array) || pipeline_.views.contains(array)) return std::nullopt;
        const Region all = memory_of(array);
        HeldArray held{array, {}, {}, all};
        for (size_t axis = 0; axis < all.box.size(); ++axis) {
            Bounds own = all.box[axis];
            Bounds& copied = held.copied->box[axis];
            if (is_line_axis(array, axis)) {
                own = {loop_.first_line, loop_.first_line + (loop_.tile - 1)};
                copied = {max(own.low, copied.low), min(min(own.high, copied.high), loop_.lines->bounds.high)};
            } else if (site_.has_stretches) {
                const index::Span reach = reach_in_stretch(array, axis);
                if (reach.low && reach.high && !proves_at_most(own.extent(), *reach.high - *reach.low + 1))
                    own = {*reach.low, *reach.high};
                copied = {max(reach.low.value_or(copied.low), copied.low),
                          min(reach.high.value_or(copied.high), copied.high)};
            }
            const int64_t extent = pipeline_.algebra.upper_bound(own.extent());
            if (extent > kLongestAxis) return std::nullopt;
            held.origin.push_back(own.low);
            held.extents.push_back(std::max<int64_t>(extent, 1));
        }
        if (is_transient(array)) held.copied.reset();
        return held;
    }

  private:
    static constexpr int64_t kLongestAxis = 1 << 16;

    bool is_line_axis(StageId array, size_t axis) const {
        return loop_.lines && loop_.lines->array_axes.contains(array) && loop_.lines->array_axes.at(array) == axis;
    }

    /// Whether each turn makes the array anew, and nothing reads it afterwards.
    bool is_transient(StageId array) const {
        const auto is_next = [&](const auto& pair) { return pair.second == array; };
        return std::ranges::count(site_.stages, array) > 0 && !is_given(pipeline_.stage(array)) &&
               !pipeline_.homes.contains(array) &&
               !(site_.loop && std::ranges::any_of(swapped_arrays(pipeline_, *site_.loop), is_next));
    }

    /// Returns the part of an array that has memory.
    Region memory_of(StageId array) const {
        for (const auto& [carried, next] : loop_.body.swapped) {
            if (array == next && !pipeline_.homes.contains(array)) return memory_of(carried);
        }
        if (const auto home = pipeline_.homes.find(array); home != pipeline_.homes.end()) {
            Region whole;
            for (const graph::Extent& extent : pipeline_.entry.parameters[home->second].shape)
                whole.box.push_back({pipeline_.number(0), pipeline_.sym(extent.value) - 1});
            return whole;
        }
        return pipeline_.stored_region(array);
    }

    /// Returns the ends of the accesses along an axis that stay near the stretch's first turn.
    index::Span reach_in_stretch(StageId array, size_t axis) const {
        const graph::Range& turns = pipeline_.stage(site_.stepped).loops.back();
        const int64_t sign = turns.reversed ? -1 : 1;
        const Sym start = turns.reversed ? pipeline_.sym(turns.end) - 1 : pipeline_.sym(turns.begin);
        const Sym first = start + pipeline_.algebra.variable("stretch", {0, INT32_MAX / kStretch}) * (kStretch * sign);
        const Sym turn = first + pipeline_.algebra.variable("elapsed", {0, kStretch - 1}) * sign;
        const auto distance = [&](Sym end) {
            return pipeline_.algebra.substitute(end, {{turns.variable, turn.expr}}) - first;
        };
        int64_t below = INT64_MIN;
        int64_t above = INT64_MIN;
        for (const LoopBody::Part& part : loop_.body.parts) {
            for (const Access& access : part.accesses) {
                if (pipeline_.owner_of(pipeline_[access.read].stage()) != array) continue;
                const Bounds used = footprint(pipeline_, access, part.stage, pipeline_.region(part.id).box)[axis];
                below = std::max(below, pipeline_.algebra.upper_bound(-distance(used.low)));
                above = std::max(above, pipeline_.algebra.upper_bound(distance(used.high)));
            }
        }
        index::Span reach;
        if (std::abs(below / 2) <= kStretch) reach.low = loop_.first_turn - below;
        if (std::abs(above / 2) <= kStretch) reach.high = loop_.first_turn + above;
        return reach;
    }

    Pipeline& pipeline_;
    const KernelLoop& loop_;
    const LoopSite& site_;
};

index::Interval range_over(const Bounds& bounds) {
    index::Algebra& algebra = *bounds.low.algebra;
    const int64_t low = std::max<int64_t>(algebra.range(bounds.low.expr).low, INT32_MIN);
    return {low, std::clamp<int64_t>(algebra.range(bounds.high.expr).high, low, INT32_MAX)};
}

/// A row has one element to spare, which keeps columns out of each other's banks. Shaders hold nothing below a word.
double bytes_in(Pipeline& pipeline, const HeldArray& held) {
    double elements = 1;
    for (size_t axis = held.extents.size(); axis-- > 0;)
        elements = (elements + (axis + 1 < held.extents.size() ? 1 : 0)) * static_cast<double>(held.extents[axis]);
    return elements * std::max(bytes_of(pipeline.stage(held.array).type), 4) + bundle::kSharedAlignment;
}

/// Returns the lines that the groups' tiles cut, which may be none; or nothing if they cut anything else.
std::optional<KernelLoop> follow_tiles(Pipeline& pipeline, const Machine& machine, const Schedule& schedule,
                                       LoopBody body) {
    std::vector<size_t> axes;
    std::set<int64_t> sizes;
    for (const LoopBody::Part& part : body.parts) {
        const Group& group = schedule.groups[part.group];
        const Tiling tiling(pipeline, machine, group);
        for (size_t axis = 0; axis < tiling.axes.size(); ++axis) {
            if (!tiling.axes[axis].index) continue;
            axes.push_back(axis);
            sizes.insert(group.tile[axis]);
        }
        if (!axes.empty() && axes.size() != static_cast<size_t>(&part - body.parts.data()) + 1) return std::nullopt;
    }
    if (axes.empty()) return KernelLoop(pipeline, std::move(body), std::nullopt);
    if (sizes.size() > 1 || axes[0] >= body.parts[0].stage.rank) return std::nullopt;
    auto lines = body.lines_along(pipeline, axes[0]);
    if (!lines || lines->part_axes != axes) return std::nullopt;
    KernelLoop loop(pipeline, std::move(body), std::move(lines));
    loop.tile = *sizes.begin();
    return loop;
}

}  // namespace

KernelLoop::KernelLoop(Pipeline& pipeline, LoopBody turn, std::optional<LoopBody::Lines> cut)
    : body(std::move(turn)),
      lines(std::move(cut)),
      first_line(pipeline.algebra.variable("line", lines ? range_over(lines->bounds) : index::Interval::of(Type::I32))),
      first_turn(pipeline.algebra.variable("turn")) {}

bool KernelLoop::holds(StageId array) const { return std::ranges::count(held, array, &HeldArray::array) > 0; }

void KernelLoop::hold_arrays(Pipeline& pipeline, const Machine& machine) {
    // Teams and WGSL's broadcasts take some too.
    constexpr int64_t kSpareBytes = 4 << 10;
    const bool has_unit_alone = !lines || pipeline.algebra.upper_bound(ceil_div(lines->bounds.extent(), tile)) <=
                                              std::lround(machine.compute_units);
    const int64_t room = (has_unit_alone ? machine.product_bytes : machine.local_bytes) - kSpareBytes;

    std::set<StageId> arrays = body.written;
    for (const LoopBody::Part& part : body.parts) {
        for (const Access& access : part.accesses) arrays.insert(pipeline.owner_of(pipeline[access.read].stage()));
    }
    std::vector<HeldArray> boxes;
    for (const StageId array : arrays) {
        if (auto box = Holder(pipeline, *this).box_of(array)) boxes.push_back(std::move(*box));
    }
    // What is written would otherwise make a trip to the second-level cache between two groups.
    std::ranges::stable_sort(boxes, {}, [&](const HeldArray& box) {
        return std::pair(!body.written.contains(box.array), bytes_in(pipeline, box));
    });
    held.clear();
    held_bytes = 0;
    for (HeldArray& box : boxes) {
        const double bytes = bytes_in(pipeline, box);
        if (static_cast<double>(held_bytes) + bytes > static_cast<double>(room)) continue;
        held_bytes += std::lround(bytes);
        held.push_back(std::move(box));
    }
}

bool KernelLoop::set_stint(const Schedule& schedule) {
    // These take a GPU a few milliseconds. Lavapipe allows a thread 65,535.
    constexpr double kMostIterations = 32768;
    constexpr double kLongestStint = 1024;
    constexpr double kIterationsOfPart = 8;  // To enter and leave its loops.
    double iterations = 0;
    for (size_t number = 0; number < body.parts.size(); ++number) {
        const LoopBody::Part& part = body.parts[number];
        const int team = schedule.groups[part.group].head.lanes;
        double points = 1;
        for (size_t axis = 0; axis < part.extents.size(); ++axis)
            points *= lines && axis == lines->part_axes[number] ? static_cast<double>(tile) : part.extents[axis];
        const double of_point =
            part.most_steps * (1 + (part.most_terms > 0 ? kIterationsOfPart : 0) + part.most_terms / team);
        iterations += part.most_runs * (kIterationsOfPart + std::ceil(points * team / threads) * of_point);
    }
    const double fitting = std::min(kMostIterations / iterations, kLongestStint);
    if (fitting < (body.site.has_stretches ? kStretch : 2)) return false;
    stint = body.site.has_stretches ? kStretch : power_at_most(fitting);
    return true;
}

std::vector<KernelLoop> find_kernel_loops(Pipeline& pipeline, const Machine& machine, const Schedule& schedule) {
    std::vector<KernelLoop> loops;
    if (!machine.is_gpu) return loops;
    std::set<size_t> taken;
    for (const LoopSite& site : find_loop_sites(pipeline)) {
        const std::vector<size_t> numbers = groups_in(site, schedule);
        const auto is_alike = [&](size_t number) {
            return !taken.contains(number) && schedule.groups[number].threads == schedule.groups[numbers[0]].threads;
        };
        if (!std::ranges::all_of(numbers, is_alike)) continue;
        auto body = LoopBody::of(pipeline, machine, schedule, site);
        auto loop = body ? follow_tiles(pipeline, machine, schedule, std::move(*body)) : std::nullopt;
        if (!loop) continue;
        loop->threads = schedule.groups[numbers[0]].threads;
        if (!loop->set_stint(schedule)) continue;
        loop->hold_arrays(pipeline, machine);
        taken.insert(numbers.begin(), numbers.end());
        loops.push_back(std::move(*loop));
    }
    return loops;
}

}  // namespace weft
