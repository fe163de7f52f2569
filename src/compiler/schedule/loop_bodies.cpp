#include "compiler/schedule/loop_bodies.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/stretches.h"
#include "compiler/bounds/loops.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft {
namespace {

/// A larger bound is taken to come from the limits of a type.
constexpr int64_t kLooseBound = 1 << 24;

double bound_on(Sym value) {
    const int64_t most = value.algebra->upper_bound(value);
    return most < kLooseBound ? static_cast<double>(std::max<int64_t>(most, 1)) : INFINITY;
}

/// Returns a bound on the points of nested ranges.
double most_trips(Pipeline& pipeline, index::Spans& spans, const std::vector<graph::Range>& ranges) {
    double trips = 1;
    std::vector<graph::Range> outer;
    for (const graph::Range& range : ranges) {
        const auto most = spans.over((pipeline.sym(range.end) - pipeline.sym(range.begin)).expr, outer).high;
        trips *= most ? bound_on(*most) : INFINITY;
        outer.push_back(range);
    }
    return trips;
}

bool holds_turn(const Pipeline& pipeline, const ExprList& roots) {
    bool found = false;
    for_each_node(pipeline, roots, [&](Expr expr) { found = found || pipeline[expr].op == Op::Turn; });
    return found;
}

/// A call may loop for any time. An integer that comes from a turn through floats must have the plan's value.
bool needs_plan(Pipeline& pipeline, const ExprList& roots) {
    bool found = false;
    for_each_node(pipeline, roots, [&](Expr expr) {
        const graph::Node& node = pipeline[expr];
        const bool is_rounded = node.op == Op::Cast && is_float(pipeline[node.operands[0]].type);
        found = found || node.op == Op::Call ||
                (is_rounded && pipeline.algebra.is_exact(expr) && holds_turn(pipeline, {expr}));
    });
    return found;
}

bool is_plain(Pipeline& pipeline, const Group& group) {
    const StageId id = group.head.stage;
    const bool is_update = pipeline.stage(id).kind == StageKind::Update;
    return group.members.empty() && !group.head.is_product() && block_size(group.head) == 1 &&
           !(is_update && (group.head.is_teamed() || is_long_sum(pipeline, id))) && !pipeline.scan_parts.contains(id);
}

/// Fills in how much a part does. Returns false if that has no bound.
bool measure_part(Pipeline& pipeline, LoopBody::Part& part) {
    const Box& box = pipeline.region(part.id).box;
    Box of_variables;
    for (const Expr variable : part.stage.variables) of_variables.push_back(box[axis_of(part.stage, variable)]);
    for (size_t axis = 0; axis < box.size(); ++axis)
        part.extents.push_back(is_free(part.stage, axis) ? bound_on(box[axis].extent()) : 1);
    index::Spans spans(pipeline.algebra, part.stage.variables, of_variables);
    part.most_steps = most_trips(pipeline, spans, part.stage.loops);
    // A reduction's terms count once for each step of the loops around it.
    const auto add_terms = [&](const auto& self, const ExprList& roots,
                               const std::vector<graph::Range>& around) -> void {
        std::set<Expr> inner;
        ExprList reductions;
        for_each_node(pipeline, roots, [&](Expr expr) {
            if (pipeline[expr].op != Op::Reduce) return;
            reductions.push_back(expr);
            for_each_node(pipeline, {pipeline[expr].operands[0]}, [&](Expr held) { inner.insert(held); });
        });
        for (const Expr reduce : reductions) {
            if (inner.contains(reduce)) continue;
            std::vector<graph::Range> ranges = around;
            std::ranges::copy(pipeline[reduce].ranges(), std::back_inserter(ranges));
            part.most_terms += most_trips(pipeline, spans, ranges) / part.most_steps;
            self(self, {pipeline[reduce].operands[0]}, ranges);
        }
    };
    if (std::isfinite(part.most_steps)) add_terms(add_terms, roots_of(part.stage), part.stage.loops);
    return std::isfinite(part.most_steps * part.most_runs + part.most_terms);
}

/// Counts the runs of a part in one turn of `site`.
void count_runs(Pipeline& pipeline, const LoopSite& site, Nest nest, LoopBody::Part& part) {
    if (!site.loop) return;
    for (; nest && nest != site.loop; nest = pipeline.entry.loops[*nest].parent) {
        const Sym count = pipeline.sym(pipeline.entry.loops[*nest].count);
        part.most_runs *= bound_on(count);
        part.likely_runs *= static_cast<double>(std::max<int64_t>(pipeline.estimate(count), 1));
    }
    if (const auto step = pipeline.steps.find(part.id); step != pipeline.steps.end()) {
        index::Spans spans(pipeline.algebra);
        part.most_runs *= most_trips(pipeline, spans, pipeline.stage(step->second.stepped).loops);
        part.likely_runs *= estimate_turns(pipeline, part.id) / (opens_stretch(pipeline, part.id) ? kStretch : 1);
    }
}

void add_stores(Pipeline& pipeline, const Group& group, LoopBody::Part& part) {
    const ExprList& site = pipeline.is_displaced(part.id) ? pipeline.steps.at(part.id).site : places_of(part.stage);
    std::vector<StageId> stored = group.siblings;
    stored.push_back(part.id);
    for (const StageId id : stored) part.accesses.push_back({pipeline.read(id, pipeline.syms(site)), part.stage.loops});
}

}  // namespace

std::span<const StageId> body_of(const Pipeline& pipeline, uint32_t loop) {
    const auto end = std::ranges::find(pipeline.order, pipeline.entry.loops[loop].results[0]);
    auto begin = end;
    const auto is_start = [&](StageId id) {
        return pipeline.entry.stages[id].kind == StageKind::Carried && pipeline.entry.stages[id].loop == loop;
    };
    while (end != pipeline.order.end() && begin != pipeline.order.begin() && !is_start(begin[-1])) --begin;
    return {begin, end};
}

std::vector<std::pair<StageId, StageId>> swapped_arrays(Pipeline& pipeline, uint32_t loop) {
    const graph::Loop& own = pipeline.entry.loops[loop];
    std::vector<std::pair<StageId, StageId>> pairs;
    for (const StageId result : own.results) {
        const std::pair pair(pipeline.owner_of(result), pipeline.owner_of(pipeline.stage(result).source));
        if (pair.first != pair.second && !(own.is_gated && result == own.results.back())) pairs.push_back(pair);
    }
    return pairs;
}

std::vector<LoopSite> find_loop_sites(Pipeline& pipeline) {
    std::vector<LoopSite> sites;
    for (uint32_t loop = 0; loop < pipeline.entry.loops.size(); ++loop) {
        if (pipeline.algebra.range(pipeline.entry.loops[loop].count).high <= 1) continue;
        const std::span<const StageId> body = body_of(pipeline, loop);
        sites.push_back({.loop = loop, .stages = {body.begin(), body.end()}});
    }
    for (const StageId id : pipeline.order) {
        const Stage& stage = pipeline.stage(id);
        // A lone step's tiles take its turns without more ado.
        if (stage.kind != StageKind::Stepped || stage.steps.size() < 2 || stage.loops.empty() ||
            !can_turn_in_plan(pipeline, id))
            continue;
        const auto first =
            std::ranges::find_if(stage.steps, [&](StageId step) { return !opens_stretch(pipeline, step); });
        sites.push_back(
            {.stepped = id, .stages = {first, stage.steps.end()}, .has_stretches = first != stage.steps.begin()});
    }
    return sites;
}

std::vector<size_t> groups_in(const LoopSite& site, const Schedule& schedule) {
    std::vector<size_t> numbers;
    for (size_t number = 0; number < schedule.groups.size(); ++number) {
        if (std::ranges::count(site.stages, schedule.groups[number].head.stage) > 0) numbers.push_back(number);
    }
    return numbers;
}

std::optional<LoopBody> LoopBody::of(Pipeline& pipeline, const Machine& machine, const Schedule& schedule,
                                     const LoopSite& site) {
    // Each loop that swaps arrays has its body written twice.
    constexpr size_t kMostCopiesOfGroups = 64;
    const std::vector<size_t> numbers = groups_in(site, schedule);
    if (numbers.empty() ||
        !std::ranges::all_of(numbers, [&](size_t number) { return is_plain(pipeline, schedule.groups[number]); }))
        return std::nullopt;
    LoopBody body{site};
    size_t copies = numbers.size();
    const auto add_swaps = [&](uint32_t loop) {
        const auto pairs = swapped_arrays(pipeline, loop);
        body.swapped.insert(body.swapped.end(), pairs.begin(), pairs.end());
        if (!pairs.empty()) copies = std::min(2 * copies, 2 * kMostCopiesOfGroups);
    };
    if (site.loop) add_swaps(*site.loop);
    for (const StageId id : site.stages) {
        const Stage& stage = pipeline.stage(id);
        if (stage.kind == StageKind::Launched) return std::nullopt;
        if (stage.kind != StageKind::Looped || id != pipeline.entry.loops[stage.loop].results[0]) continue;
        const Expr count = pipeline.entry.loops[stage.loop].count;
        if (!std::isfinite(bound_on(pipeline.sym(count))) || needs_plan(pipeline, {count})) return std::nullopt;
        add_swaps(stage.loop);
    }
    if (copies > kMostCopiesOfGroups) return std::nullopt;

    const std::set<StageId> roots = roots_of(pipeline, schedule);
    const std::vector<Nest> nests = nests_of(pipeline.entry, pipeline.order);
    for (const size_t number : numbers) {
        const Group& group = schedule.groups[number];
        Part part{number, group.head.stage, Layout(pipeline, machine, group, roots).head};
        ExprList exprs = roots_of(part.stage);
        for (const Bounds& bounds : pipeline.region(part.id).box)
            exprs.insert(exprs.end(), {bounds.low.expr, bounds.high.expr});
        count_runs(pipeline, site, nests[part.id], part);
        if (needs_plan(pipeline, exprs) || !measure_part(pipeline, part)) return std::nullopt;
        part.accesses = accesses_of(pipeline, part.stage);
        std::erase_if(part.accesses,
                      [&](const Access& access) { return is_listed(pipeline.stage(pipeline[access.read].stage())); });
        add_stores(pipeline, group, part);
        body.written.insert(pipeline.owner_of(part.id));
        for (const StageId sibling : group.siblings) body.written.insert(pipeline.owner_of(sibling));
        body.parts.push_back(std::move(part));
    }
    for (const auto& [one, other] : body.swapped) body.written.insert({one, other});
    return body;
}

std::optional<LoopBody::Lines> LoopBody::lines_along(Pipeline& pipeline, size_t axis) const {
    // One workgroup must decide when the loop ends.
    if (site.loop && pipeline.entry.loops[*site.loop].is_gated) return std::nullopt;
    Lines lines{pipeline.region(parts[0].id).box[axis]};
    const ExprList ends = {lines.bounds.low.expr, lines.bounds.high.expr};
    if (holds_turn(pipeline, ends) || !pipeline.algebra.is_fixed(ends[0]) || !pipeline.algebra.is_fixed(ends[1]))
        return std::nullopt;

    // By array: a bit for each axis on which every access so far has its part's own line.
    using Axes = std::map<StageId, uint32_t>;
    Axes within;
    const auto with_part = [&](const Part& part, size_t along) -> std::optional<Axes> {
        if (!is_free(part.stage, along) || pipeline.region(part.id).box[along] != lines.bounds) return std::nullopt;
        Axes axes = within;
        for (const Access& access : part.accesses) {
            const graph::Node& read = pipeline[access.read];
            uint32_t own = 0;
            for (size_t i = 0; i < read.operands.size(); ++i)
                own |= read.operands[i] == places_of(part.stage)[along] ? 1U << i : 0;
            axes.try_emplace(pipeline.owner_of(read.stage()), own).first->second &= own;
        }
        for (const auto& [one, other] : swapped) {
            const uint32_t both =
                (axes.contains(one) ? axes[one] : UINT32_MAX) & (axes.contains(other) ? axes[other] : UINT32_MAX);
            if (both != UINT32_MAX) axes[one] = axes[other] = both;
        }
        const auto lines_meet = [&](StageId array) { return axes.contains(array) && axes[array] == 0; };
        return std::ranges::any_of(written, lines_meet) ? std::nullopt : std::optional(axes);
    };
    for (const Part& part : parts) {
        const bool is_first = lines.part_axes.empty();
        std::optional<Axes> axes;
        size_t along = is_first ? axis : 0;
        while (along < part.stage.rank && !(axes = with_part(part, along)) && !is_first) ++along;
        if (!axes) return std::nullopt;
        within = std::move(*axes);
        lines.part_axes.push_back(along);
    }
    for (const auto& [array, axes] : within) {
        if (axes != 0) lines.array_axes[array] = std::countr_zero(axes);
    }
    return lines;
}

}  // namespace weft
