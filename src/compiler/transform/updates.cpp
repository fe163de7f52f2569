// Rewrites of updates into stages that run in parallel.
#include <algorithm>
#include <bit>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

using graph::Range;

Expr identity(Pipeline& pipeline, const Accumulation& accumulation, Type type) {
    return pipeline.entry.exprs.constant(graph::identity_of(accumulation.reduction, type));
}

Stage like(const Stage& original, const char* suffix, ExprList variables, Expr value) {
    return {.name = original.name + suffix,
            .type = original.type,
            .rank = static_cast<uint32_t>(variables.size()),
            .location = original.location,
            .variables = std::move(variables),
            .value = value};
}

/// Adds an update of `source`, for the caller to fill in.
StageId add_update(Pipeline& pipeline, StageId source, StageId consumer) {
    Stage update = pipeline.stage(source);
    update.kind = StageKind::Update;
    update.source = source;
    return pipeline.add(std::move(update), Region(pipeline.region(source)), consumer);
}

/// Returns `most`, or for sizes that only the run knows as many parts as still have more terms than bins.
Sym count_parts(Pipeline& pipeline, StageId id, int64_t most) {
    const Sym one = pipeline.number(1);
    const auto times = [&](Sym product, Sym extent) { return min(product * max(extent, one), one * INT32_MAX); };
    Sym bins = one;
    for (const Bounds& bounds : pipeline.region(id).box) bins = times(bins, bounds.extent());
    if (bins.number()) return one * most;
    Sym terms = one;
    for (const Range& loop : pipeline.stage(id).loops) {
        if (is_fixed(pipeline, loop)) terms = times(terms, pipeline.sym(loop.end) - pipeline.sym(loop.begin));
    }
    return min(max(terms / bins, one), one * most);
}

void privatise(Pipeline& pipeline, StageId id, const Accumulation& scatter, int64_t most) {
    const Sym parts = count_parts(pipeline, id, most);
    index::Algebra& algebra = pipeline.algebra;
    const Stage original = pipeline.stage(id);
    const Region region = pipeline.region(id);
    Region parted = region;
    parted.box.insert(parted.box.begin(), {pipeline.number(0), parts - 1});
    const StageId start = pipeline.add(
        like(original, ".parts", pipeline.variables_over(parted.box), identity(pipeline, scatter, original.type)),
        parted, id);

    const StageId filled = add_update(pipeline, start, id);
    Stage& update = pipeline.stage(filled);
    const Sym part = algebra.variable("part", {0, most - 1});
    update.variables = {part.expr};
    update.site = original.site;
    update.site.insert(update.site.begin(), part.expr);
    update.loops = original.loops;
    const Sym begin = pipeline.sym(original.loops[0].begin);
    const Sym length = max(pipeline.sym(original.loops[0].end) - begin, pipeline.number(0));
    // The first parts take one more each, so that no product can overflow.
    const auto edge = [&](Sym n) { return (begin + length / parts * n + min(n, length % parts)).expr; };
    update.loops[0] = {original.loops[0].variable, edge(part), edge(part + 1)};
    update.value = algebra.op(scatter.op, {pipeline.read(filled, pipeline.syms(update.site)), scatter.term});

    const ExprList bin = pipeline.variables_over(region.box);
    Syms at = pipeline.syms(bin);
    const Expr before = pipeline.read(original.source, at);
    at.insert(at.begin(), algebra.variable("part", {0, most - 1}));
    const Expr total = algebra.exprs.reduce(scatter.reduction, pipeline.read(filled, at),
                                            {{at[0].expr, pipeline.number(0).expr, parts.expr}});
    make_pure(pipeline.stage(id), bin, algebra.op(scatter.op, {before, total}));
}

/// Where each of many free points scatters into a few bins of its own, every bin can test every term instead. That
/// keeps the bins in registers.
void gather_few_bins(Pipeline& pipeline, const Machine& machine, StageId id) {
    constexpr int64_t kMostBins = 16;
    constexpr double kLeastFreePoints = 64;
    index::Algebra& algebra = pipeline.algebra;
    Stage& stage = pipeline.stage(id);
    const auto scatter = as_scatter(pipeline, id);
    if (!scatter || stage.loops.empty() || estimate_free_points(pipeline, id) < kLeastFreePoints) return;
    ExprList variables = stage.site;
    Expr is_hit = algebra.boolean(true);
    int64_t bins = 1;
    for (size_t axis = 0; axis < stage.rank; ++axis) {
        if (is_free(stage, axis)) continue;
        const Bounds& bounds = pipeline.region(id).box[axis];
        bins *= std::min(bounds.extent().number().value_or(INT64_MAX), kMostBins + 1);
        if (bins > kMostBins) return;
        variables[axis] = pipeline.variables_over({bounds})[0];
        is_hit = algebra.op(Op::And, {is_hit, algebra.op(Op::Eq, {stage.site[axis], variables[axis]})});
    }
    // Adding -0 changes no float at all, so a miss can become a masked addition. Without those, +0 costs one `and`.
    const Expr nothing = identity(pipeline, *scatter, stage.type);
    const Expr miss = scatter->op == Op::Add && machine.masks_operations ? algebra.op(Op::Neg, {nothing}) : nothing;
    const Expr term = algebra.op(Op::Select, {is_hit, scatter->term, miss});
    const Expr total = algebra.exprs.reduce(scatter->reduction, term, stage.loops);
    make_pure(stage, variables,
              algebra.op(scatter->op, {pipeline.read(stage.source, pipeline.syms(variables)), total}));
}

/// The same values as a pure stage, for an update whose every axis is free.
std::optional<Stage> as_pure(Pipeline& pipeline, StageId id) {
    Stage stage = pipeline.stage(id);
    const Expr before = pipeline.read(stage.source, pipeline.syms(stage.site));
    if (stage.loops.empty()) {
        const Expr current = pipeline.read(id, pipeline.syms(stage.site));
        make_pure(stage, stage.site, replace_in(pipeline, stage.value, {{current, before}}));
        return stage;
    }
    const auto sum = as_scatter(pipeline, id);
    if (!sum) return std::nullopt;
    const Expr total = pipeline.entry.exprs.reduce(sum->reduction, sum->term, stage.loops);
    make_pure(stage, stage.site, pipeline.algebra.op(sum->op, {before, total}));
    return stage;
}

/// Whether the site of `update`, a variant of the stage `id`, lies in the stage's region at each point of its loops.
bool stays_in_region(Pipeline& pipeline, StageId id, const Stage& update) {
    const Box& box = pipeline.region(id).box;
    Syms known = margins_of(pipeline, update.loops);
    std::ranges::copy(pipeline.region(id).conditions, std::back_inserter(known));
    for (const Expr variable : update.variables) {
        const Bounds& bounds = box[axis_of(update, variable)];
        known.insert(known.end(), {pipeline.sym(variable) - bounds.low, bounds.high - pipeline.sym(variable)});
    }
    for (size_t axis = 0; axis < update.rank; ++axis) {
        const Sym place = pipeline.sym(update.site[axis]);
        for (const Sym outside : {box[axis].low - 1 - place, place - 1 - box[axis].high}) {
            index::Constraints constraints{.margins = known};
            constraints.margins.push_back(outside);
            if (!is_free(update, axis) && may_hold(pipeline.algebra, constraints)) return false;
        }
    }
    return true;
}

/// Whether no range depends on the variable of a later one.
bool are_nested(Pipeline& pipeline, const std::vector<Range>& ranges) {
    for (auto range = ranges.begin(); range != ranges.end(); ++range) {
        const auto is_needed = [&](const Range& later) {
            return pipeline.algebra.depends_on(range->begin, later.variable) ||
                   pipeline.algebra.depends_on(range->end, later.variable);
        };
        if (std::any_of(range + 1, ranges.end(), is_needed)) return false;
    }
    return true;
}

bool outweighs_a_copy(Pipeline& pipeline, const Machine& machine, StageId id, const Stage& pure) {
    return measure_work(pipeline, machine, id, pure.value).cost > 4 * bytes_of(pure.type) * machine.memory_byte_cost;
}

}  // namespace

void purify_updates(Pipeline& pipeline, const Machine& machine) {
    const std::vector<int> reads = count_reads_by_others(pipeline);
    for (const StageId id : pipeline.order) {
        Stage& stage = pipeline.stage(id);
        if (stage.kind != StageKind::Update) continue;
        // What a loop carries has its memory already, as an argument has.
        StageId first = id;
        while (pipeline.stage(first).kind == StageKind::Update) first = pipeline.stage(first).source;
        const bool is_argument = pipeline.stage(first).kind == StageKind::Carried
                                     ? reads_stage(pipeline, {stage.value}, id)
                                     : pipeline.stage(pipeline.owner_of(id)).kind == StageKind::Input;
        if (stage.variables.size() != stage.rank) {
            if (!is_argument) gather_few_bins(pipeline, machine, id);
        } else if (auto pure = as_pure(pipeline, id)) {
            // Changing an argument in place spares a copy, unless its old values are wanted too.
            if (!is_argument || reads[stage.source] > 0 || outweighs_a_copy(pipeline, machine, id, *pure))
                stage = std::move(*pure);
        }
    }
}

void privatise_scatters(Pipeline& pipeline, const Machine& machine) {
    constexpr double kMostParts = 64;
    constexpr double kTermsPerBin = 16;
    constexpr double kLeastTerms = 16384;
    if (machine.is_gpu) return;  // Atomics do it there.
    for (const StageId id : std::vector(pipeline.order)) {
        const auto scatter = as_scatter(pipeline, id);
        const Stage& stage = pipeline.stage(id);
        if (!scatter || !stage.variables.empty() || stage.loops.empty() || !is_fixed(pipeline, stage.loops[0]))
            continue;
        const double terms_per_part =
            std::max(kLeastTerms, kTermsPerBin * pipeline.estimate_points(pipeline.region(id).box));
        const double parts = std::min({kMostParts, estimate_trips(pipeline, id, stage.loops) / terms_per_part,
                                       estimate_trips(pipeline, id, {stage.loops[0]})});
        if (parts >= 2 && stage.rank < 8)
            privatise(pipeline, id, *scatter, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(parts))));
    }
}

void fold_accumulations(Pipeline& pipeline) {
    for (const StageId id : pipeline.order) {
        Stage& update = pipeline.stage(id);
        if (update.kind != StageKind::Update || update.loops.size() < 2 ||
            (pipeline.strict_float && is_float(update.type)))
            continue;
        const graph::Node node = pipeline[update.value];
        const Expr own = pipeline.read(id, pipeline.syms(update.site));
        const auto accumulation = node.op == Op::Sub && node.operands[0] == own
                                      ? Accumulation{graph::Reduction::Sum, Op::Sub, node.operands[1]}
                                      : as_accumulation(pipeline, id);
        const auto moves_site = [&](const Range& loop) {
            return std::ranges::any_of(update.site,
                                       [&](Expr place) { return pipeline.algebra.depends_on(place, loop.variable); });
        };
        if (!accumulation) continue;
        // Where nothing else reads the stage, the loops may be in any order that their ranges allow.
        std::vector<Range> loops = update.loops;
        if (as_scatter(pipeline, id)) std::ranges::stable_partition(loops, moves_site);
        if (!are_nested(pipeline, loops)) loops = update.loops;
        const auto first = std::ranges::find_if(loops.rbegin(), loops.rend(), moves_site).base();
        if (first == loops.begin() || first == loops.end()) continue;
        const Dependences dependences(pipeline, id);
        if (!dependences.are_known() || dependences.may_read_own_element(accumulation->term)) continue;
        // The element would now be written even where the inner ranges are empty, so it must exist there too.
        Stage outer = update;
        outer.loops.assign(loops.begin(), first);
        if (!stays_in_region(pipeline, id, outer)) continue;
        outer.value = pipeline.algebra.op(
            accumulation->op,
            {own, pipeline.entry.exprs.reduce(accumulation->reduction, accumulation->term, {first, loops.end()})});
        update = std::move(outer);
    }
}

}  // namespace weft::transforms
