#include "compiler/schedule/tiling.h"

#include <algorithm>
#include <numeric>

#include "compiler/analysis/planes.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/schedule/shared_slots.h"
#include "compiler/schedule/sliding.h"

namespace weft {
namespace {

/// Replaces each read of a stage that is not stored by its definition.
class Expander {
  public:
    Expander(Pipeline& pipeline, const Machine& machine, const Group& group, const std::set<StageId>& roots)
        : pipeline_(pipeline), machine_(machine), roots_(roots), siblings_(group.siblings) {
        for (const Loops& member : group.members) members_.insert(member.stage);
    }

    Expr expand(Expr expr) {
        const Expr inlined = inline_reads(expr);
        return machine_.is_gpu ? inlined : select_planes(pipeline_, inlined);
    }

  private:
    Expr inline_reads(Expr expr) {
        return transform(pipeline_, expr, memo_, [&](Expr part) { return expand_read(part); });
    }

    Expr expand_read(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (node.op != Op::Read) return expr;
        const bool is_stored = roots_.contains(node.stage()) && std::ranges::count(siblings_, node.stage()) == 0;
        if (is_stored || members_.contains(node.stage())) return expr;
        if (const auto found = reads_.find(expr); found != reads_.end()) return found->second;
        const Stage& stage = pipeline_.stage(node.stage());
        index::Substitution arguments;
        for (size_t axis = 0; axis < stage.rank; ++axis) arguments[stage.variables[axis]] = node.operands[axis];
        const Expr expanded = inline_reads(pipeline_.algebra.substitute(stage.value, arguments));
        return reads_[expr] = expanded;
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const std::set<StageId>& roots_;
    std::vector<StageId> siblings_;
    std::set<StageId> members_;
    index::Substitution memo_;
    index::Substitution reads_;
};

/// Where data choose a plane of shared memory, the threads of a warp should meet in no bank whatever they choose. So
/// each plane starts in the bank after the last one that a warp reads in the plane before.
void spread_planes(Pipeline& pipeline, const Loops& loops, const Stage& reader, Kept& kept) {
    const auto row = row_axis(pipeline, loops.stage);
    for (const Access& access : accesses_in(pipeline, {reader.value})) {
        const auto axis = chosen_plane_axis(pipeline, access.read);
        if (!row || !axis || pipeline[access.read].stage() != kept.loops.stage) continue;
        Sym plane = pipeline.number(1);
        for (size_t inner = *axis + 1; inner < kept.extents.size(); ++inner) plane = plane * kept.extents[inner];
        const auto elements = plane.number();
        if (!elements) return;
        const int bytes = bytes_of(pipeline[access.read].type);
        const int period = period_of(pipeline, {access.read}, reader.variables[*row], 8);
        const int64_t read_bytes = (32 * loops.block[*row] * bytes / period + 15) / 16 * 16;
        kept.gaps.assign(kept.extents.size(), 0);
        kept.gaps[*axis] = ((read_bytes - *elements * bytes) & (kBankBytes - 1)) / bytes;
        return;
    }
}

/// Members take turns in memory of known size, unless their values must last from one step of a slide to the next.
void assign_slots(Pipeline& pipeline, const Group& group, Layout& layout,
                  const std::unordered_map<StageId, size_t>& last_readers) {
    const bool slides = std::ranges::any_of(layout.members, [](const Kept& kept) { return kept.ring.has_value(); });
    const auto lasts = [&](const Kept& kept) {
        if (!kept.ring) return slides;
        // Past either end of its rows a step computes none, and a clamped read takes that of an earlier step.
        const Bounds& rows = pipeline.region(kept.loops.stage).box[kept.ring->axis];
        if (kept.ring->lead != layout.head_rows(group).high ||
            rows != pipeline.region(group.head.stage).box[group.slide_axis.value_or(0)])
            return true;
        return (kept.ring->lead - layout.at_step(kept.ring->lead, layout.step - 1)).number() != kept.ring->rows;
    };
    const auto is_known = [](Sym extent) { return extent.number().has_value(); };
    SharedSlots slots;
    for (auto kept = layout.members.rbegin(); kept != layout.members.rend(); ++kept) {
        const StageId id = kept->loops.stage;
        kept->slot = std::ranges::all_of(kept->extents, is_known) && !lasts(*kept)
                         ? slots.add(pipeline.stage(id).type, 0, last_readers.at(id))
                         : slots.add_private();
    }
}

}  // namespace

void pad_rows(Pipeline& pipeline, const Machine& machine, Kept& kept) {
    const auto axis = row_axis(pipeline, kept.loops.stage);
    if (!axis) return;
    const int64_t vector = std::max(machine.vector_bytes / bytes_of(pipeline.stage(kept.loops.stage).type), 1);
    const Sym vectors = ceil_div(kept.extents[*axis], vector);
    kept.extents[*axis] = (machine.is_gpu ? vectors : vectors / 2 * 2 + 1) * vector;
}

Box whole_blocks(Pipeline& pipeline, const Loops& loops, Box box) {
    for (size_t axis = 0; axis < box.size(); ++axis) {
        const int64_t size = loops.block[axis];
        Bounds& bounds = box[axis];
        if (axis == row_axis(pipeline, loops.stage)) {
            bounds = {bounds.low / size * size, bounds.high / size * size + (size - 1)};
        } else {
            bounds.high = bounds.low + round_up(bounds.extent(), size) - 1;
        }
    }
    return box;
}

Tiling::Tiling(Pipeline& pipeline, const Machine& machine, const Group& group)
    : box(pipeline.region(group.head.stage).box) {
    if (machine.is_gpu) box = whole_blocks(pipeline, group.head, box);
    bool is_evened = machine.is_gpu;
    for (size_t axis = box.size(); axis-- > 0;) {
        const int64_t size = group.tile[axis];
        Axis made = {.first = box[axis].low, .size = box[axis].extent()};
        if (size > 0 && !proves_at_most(made.size, pipeline.number(size))) {
            const bool evens = !is_evened && size > group.slide_rows && size % group.slide_rows == 0 &&
                               axis == group.slide_axis && !group.fused_axis;
            const int64_t last =
                pipeline.algebra.range(((made.size - 1) / (evens ? group.slide_rows : size)).expr).high;
            made.size = evens ? pipeline.algebra.variable("rows", {1, size}) : pipeline.number(size);
            made.index = pipeline.algebra.variable("tile", {0, std::clamp<int64_t>(last, 0, INT32_MAX)});
            const Sym start = made.first + *made.index * (evens ? group.slide_rows : size);
            box[axis] = {start, start + made.size - 1};
            is_evened = is_evened || evens;
        }
        axes.insert(axes.begin(), made);
    }
}

std::optional<Sym> Tiling::largest(Pipeline& pipeline, Sym extent) const {
    constexpr int64_t kUseless = 1 << 24;
    index::Linear moving;
    for (const index::Term& term : extent.linear().terms) {
        if (!pipeline.algebra.variables_of(term.atom).empty()) moving.terms.push_back(term);
    }
    const Sym part = pipeline.algebra.sum(moving);
    const int64_t bound = pipeline.algebra.upper_bound(part);
    if (std::abs(bound) < kUseless) return extent - part + bound;
    const int64_t whole_bound = pipeline.algebra.upper_bound(extent);
    return whole_bound < kUseless ? std::optional(pipeline.number(whole_bound)) : std::nullopt;
}

Layout::Layout(Pipeline& pipeline, const Machine& machine, const Group& group, const std::set<StageId>& roots)
    : tiling(pipeline, machine, group),
      head(pipeline.stage(group.head.stage)),
      step(pipeline.algebra.variable("step", {})) {
    Expander expander(pipeline, machine, group, roots);
    for (Expr* expr : expressions_of(head)) *expr = expander.expand(*expr);
    ExprList stored = {head.value};
    for (const StageId sibling : group.siblings) {
        Point point = pipeline.syms(head.variables);
        point.resize(pipeline.stage(sibling).rank);
        stored.push_back(expander.expand(pipeline.read(sibling, point)));
    }
    if (stored.size() > 1) head.value = pipeline.entry.exprs.make({Op::Tuple, head.type, 0, std::move(stored)});
    Expander without_members(pipeline, machine, {}, roots);  // Those hold only what the head needs.
    for (const Loops& version : group.earlier) {
        for (Expr* expr : expressions_of(earlier.emplace_back(pipeline.stage(version.stage))))
            *expr = without_members.expand(*expr);
    }

    std::unordered_map<StageId, Box> needed;
    std::unordered_map<StageId, size_t> last_readers;
    const auto note_reads = [&](const std::vector<Access>& accesses, const Stage& reader, const Box& box) {
        for (const Access& access : accesses) {
            const StageId read = pipeline[access.read].stage();
            if (roots.contains(read)) continue;
            needed[read] = hull(needed[read], footprint(pipeline, access, reader, box));
            last_readers.try_emplace(read, members.size());
        }
    };
    if (!group.members.empty()) note_reads(accesses_of(pipeline, head), head, tiling.box);
    for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
        if (!needed.contains(member->stage)) continue;
        const Stage& stage = pipeline.stage(member->stage);
        Kept kept{*member, expander.expand(stage.value), needed[member->stage]};
        const Box& region = pipeline.region(member->stage).box;
        const Box grown = machine.is_gpu ? whole_blocks(pipeline, *member, kept.box) : kept.box;
        for (size_t axis = 0; axis < stage.rank; ++axis) {
            // A bound that comes from the limits of a type would take far more than the whole axis.
            constexpr int64_t kLooseBound = 1 << 16;
            const auto largest = tiling.largest(pipeline, grown[axis].extent());
            if (!largest ||
                pipeline.estimate(*largest) > std::max(kLooseBound, 2 * pipeline.estimate(region[axis].extent())))
                kept.box[axis] = region[axis];
        }
        if (machine.is_gpu) kept.box = whole_blocks(pipeline, *member, kept.box);
        for (const Bounds& bounds : kept.box) {
            kept.origin.push_back(bounds.low);
            kept.extents.push_back(
                max(tiling.largest(pipeline, bounds.extent()).value_or(bounds.extent()), pipeline.number(1)));
        }
        pad_rows(pipeline, machine, kept);
        if (machine.is_gpu && head.kind == StageKind::Pure) spread_planes(pipeline, group.head, head, kept);
        members.insert(members.begin(), std::move(kept));
        note_reads(accesses_in(pipeline, {members[0].value}), stage, members[0].box);
    }
    if (group.slide_axis && !members.empty()) plan_sliding(pipeline, group, *this);
    assign_slots(pipeline, group, *this, last_readers);
}

Bounds Layout::head_rows(const Group& group) const {
    const Sym first = tiling.box[group.slide_axis.value_or(0)].low + step * group.slide_rows;
    return {first, first + (group.slide_rows - 1)};
}

double Layout::estimate_bytes(Pipeline& pipeline) const {
    std::vector<double> slots(members.size());
    for (const Kept& kept : members) {
        double elements = 1;
        for (size_t axis = kept.extents.size(); axis-- > 0;) {
            if (!kept.gaps.empty()) elements += static_cast<double>(kept.gaps[axis]);
            elements *= static_cast<double>(pipeline.estimate(kept.extents[axis]));
        }
        slots[kept.slot] = std::max(
            slots[kept.slot], elements * bytes_of(pipeline.stage(kept.loops.stage).type) + bundle::kSharedAlignment);
    }
    return std::accumulate(slots.begin(), slots.end(), 0.0);
}

Stage expanded_stage(Pipeline& pipeline, const Kept& kept) {
    Stage expanded = pipeline.stage(kept.loops.stage);
    expanded.value = kept.value;
    return expanded;
}

std::vector<std::pair<StageId, Stage>> computed_stages(Pipeline& pipeline, const Group& group, const Layout& layout) {
    std::vector<std::pair<StageId, Stage>> computed;
    for (size_t i = 0; i < group.earlier.size(); ++i) computed.emplace_back(group.earlier[i].stage, layout.earlier[i]);
    computed.emplace_back(group.head.stage, layout.head);
    for (const Kept& kept : layout.members) computed.emplace_back(kept.loops.stage, expanded_stage(pipeline, kept));
    return computed;
}

std::set<StageId> roots_of(const Pipeline& pipeline, const Schedule& schedule) {
    std::set<StageId> roots;
    for (const StageId id : pipeline.order) {
        if (pipeline.entry.stages[id].kind != StageKind::Pure) roots.insert(id);
    }
    for (const Group& group : schedule.groups) {
        roots.insert(group.head.stage);
        roots.insert(group.siblings.begin(), group.siblings.end());
        for (const Loops& version : group.earlier) roots.insert(version.stage);
    }
    return roots;
}

}  // namespace weft
