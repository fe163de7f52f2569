// Rewrites of updates into stages that run in parallel.
#include <algorithm>
#include <bit>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/rewrite/accumulation.h"
#include "compiler/rewrite/rewrites.h"

namespace weft::rewrite {
namespace {

using graph::Range;

void make_pure(Stage& stage, ExprList variables, Expr value) {
    stage.kind = StageKind::Pure;
    stage.variables = std::move(variables);
    stage.value = value;
    stage.site.clear();
    stage.loops.clear();
}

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

void privatise(Pipeline& pipeline, StageId id, const Accumulation& scatter, int64_t parts) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage original = pipeline.stage(id);
    const Region region = pipeline.region(id);
    Region parted = region;
    parted.box.insert(parted.box.begin(), {pipeline.number(0), pipeline.number(parts - 1)});
    const StageId start = pipeline.add(
        like(original, ".parts", pipeline.variables_over(parted.box), identity(pipeline, scatter, original.type)),
        parted, id);

    const StageId filled = add_update(pipeline, start, id);
    Stage& update = pipeline.stage(filled);
    const Sym part = algebra.variable("part", {0, parts - 1});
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
    at.insert(at.begin(), algebra.variable("part", {0, parts - 1}));
    const Expr total = algebra.exprs.reduce(scatter.reduction, pipeline.read(filled, at),
                                            {{at[0].expr, pipeline.number(0).expr, pipeline.number(parts).expr}});
    make_pure(pipeline.stage(id), bin, algebra.op(scatter.op, {before, total}));
}

/// Where each of many free points scatters into a few bins of its own, every bin can test every term instead. That
/// keeps the bins in registers.
void gather_few_bins(Pipeline& pipeline, StageId id) {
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
    // Adding -0 changes no float at all, so a miss can become a masked addition.
    const Expr miss = scatter->op == Op::Add ? algebra.op(Op::Neg, {identity(pipeline, *scatter, stage.type)})
                                             : identity(pipeline, *scatter, stage.type);
    const Expr term = algebra.op(Op::Select, {is_hit, scatter->term, miss});
    const Expr total = algebra.exprs.reduce(scatter->reduction, term, stage.loops);
    make_pure(stage, variables,
              algebra.op(scatter->op, {pipeline.read(stage.source, pipeline.syms(variables)), total}));
}

/// Adds `stage[..., j] = stage[..., j - 1] op stage[..., j]` along the last axis.
StageId add_scan(Pipeline& pipeline, StageId source, Op op, StageId consumer) {
    const StageId id = add_update(pipeline, source, consumer);
    Stage& scan = pipeline.stage(id);
    const Box& box = pipeline.region(id).box;
    scan.site = pipeline.variables_over(box, scan.variables);
    scan.variables.assign(scan.site.begin(), scan.site.end() - 1);
    scan.loops = {{scan.site.back(), (box.back().low + 1).expr, (box.back().high + 1).expr}};
    Syms before = pipeline.syms(scan.site);
    before.back() = before.back() - 1;
    scan.value = pipeline.algebra.op(op, {pipeline.read(id, before), pipeline.read(id, pipeline.syms(scan.site))});
    return id;
}

void block_scan(Pipeline& pipeline, StageId id, const Accumulation& scan, int64_t length) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage original = pipeline.stage(id);
    const Region region = pipeline.region(id);
    const Sym zero = pipeline.number(0);
    const Bounds along = region.box.back();
    const Sym first = min(max(pipeline.sym(original.loops[0].begin) - 1, along.low), along.high);
    const Sym last = max(min(pipeline.sym(original.loops[0].end) - 1, along.high), first);

    Region blocks = region;
    blocks.box.back() = {zero, (last - first) / length};
    Region elements = blocks;
    elements.box.push_back({zero, pipeline.number(length - 1)});
    ExprList variables = pipeline.variables_over(elements.box);
    Syms at = pipeline.syms(variables);
    at.pop_back();
    at.back() = first + min(at.back() * length + pipeline.sym(variables.back()), last - first);
    const StageId copied =
        pipeline.add(like(original, ".blocks", variables, pipeline.read(original.source, at)), elements, id);
    const StageId local = add_scan(pipeline, copied, scan.op, id);

    // What comes before each block.
    variables = pipeline.variables_over(blocks.box);
    at = pipeline.syms(variables);
    const Expr is_first = at_most(at.back(), zero);
    at.back() = max(at.back() - 1, zero);
    at.push_back(pipeline.number(length - 1));
    const Expr previous =
        algebra.op(Op::Select, {is_first, identity(pipeline, scan, original.type), pipeline.read(local, at)});
    const StageId carried =
        add_scan(pipeline, pipeline.add(like(original, ".carries", variables, previous), blocks, id), scan.op, id);

    variables = pipeline.variables_over(region.box);
    at = pipeline.syms(variables);
    const Expr untouched = pipeline.read(original.source, at);
    const Expr is_scanned = algebra.op(Op::And, {at_most(first, at.back()), at_most(at.back(), last)});
    const Sym position = min(max(at.back(), first), last) - first;
    at.back() = position / length;
    const Expr carry = pipeline.read(carried, at);
    at.push_back(position % length);
    const Expr scanned = algebra.op(scan.op, {carry, pipeline.read(local, at)});
    make_pure(pipeline.stage(id), variables,
              is_scanned == algebra.boolean(true) ? scanned : algebra.op(Op::Select, {is_scanned, scanned, untouched}));
}

/// The accumulation of `stage[..., i] op= stage[..., i - 1] for i in a..b`, with every other axis free.
std::optional<Accumulation> as_scan(Pipeline& pipeline, StageId id) {
    const Stage& stage = pipeline.stage(id);
    const auto accumulation = as_accumulation(pipeline, id);
    if (!accumulation || stage.loops.size() != 1 || stage.variables.size() + 1 != stage.rank) return std::nullopt;
    const Range& loop = stage.loops[0];
    if (loop.reversed || stage.site.back() != loop.variable || !is_fixed(pipeline, loop)) return std::nullopt;
    Syms before = pipeline.syms(stage.site);
    before.back() = before.back() - 1;
    return accumulation->term == pipeline.read(id, before) ? accumulation : std::nullopt;
}

}  // namespace

void purify_updates(Pipeline& pipeline) {
    for (const StageId id : pipeline.order) {
        Stage& stage = pipeline.stage(id);
        if (stage.kind != StageKind::Update) continue;
        // An argument changed in place needs no second copy.
        if (pipeline.stage(pipeline.owner_of(id)).kind == StageKind::Input) continue;
        if (stage.variables.size() != stage.rank) {
            gather_few_bins(pipeline, id);
            continue;
        }
        const Expr before = pipeline.read(stage.source, pipeline.syms(stage.site));
        if (stage.loops.empty()) {
            const Expr current = pipeline.read(id, pipeline.syms(stage.site));
            index::Substitution memo;
            make_pure(stage, stage.site,
                      transform(pipeline, stage.value, memo, [&](Expr e) { return e == current ? before : e; }));
        } else if (const auto sum = as_scatter(pipeline, id)) {
            const Expr total = pipeline.entry.exprs.reduce(sum->reduction, sum->term, stage.loops);
            make_pure(stage, stage.site, pipeline.algebra.op(sum->op, {before, total}));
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

void block_scans(Pipeline& pipeline, const Machine& machine) {
    constexpr int64_t kBlock = 128;
    constexpr double kShort = 16 * kBlock;
    constexpr int kMostLevels = 2;  // Where the length is not known: enough for 2^14 times the longest serial scan.
    if (!machine.is_gpu) return;    // One core scans as fast as memory delivers.
    for (int level = 0; level < kMostLevels; ++level) {
        for (const StageId id : std::vector(pipeline.order)) {
            const auto scan = as_scan(pipeline, id);
            if (!scan) continue;
            const Range& loop = pipeline.stage(id).loops[0];
            const Sym length = pipeline.sym(loop.end) - pipeline.sym(loop.begin);
            const bool is_long = static_cast<double>(pipeline.algebra.upper_bound(length)) > kShort;
            if (is_long && estimate_free_points(pipeline, id) < machine.busy_tiles)
                block_scan(pipeline, id, *scan, kBlock);
        }
    }
}

}  // namespace weft::rewrite
