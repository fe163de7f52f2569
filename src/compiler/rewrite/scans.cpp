#include "compiler/bounds/accesses.h"
#include "compiler/rewrite/accumulation.h"
#include "compiler/rewrite/rewrites.h"
#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/product.h"
#include "compiler/schedule/scan.h"
#include "compiler/schedule/shape_of_work.h"

namespace weft::rewrite {
namespace {

/// A pure stage with `count` elements for each row of the scan.
StageId add_for_parts(Pipeline& pipeline, StageId id, const char* suffix, Type type, Sym count) {
    Region region = pipeline.region(id);
    region.box.back() = {pipeline.number(0), count - 1};
    const Stage& scan = pipeline.stage(id);
    Stage stage{.name = scan.name + suffix,
                .type = type,
                .rank = scan.rank,
                .location = scan.location,
                .variables = pipeline.variables_over(region.box),
                .value = pipeline.entry.exprs.constant({type, 0})};
    return pipeline.add(std::move(stage), std::move(region), id);
}

/// The total of each part, and then a scan of those.
StageId add_carries(Pipeline& pipeline, StageId id, const Scan& scan, int64_t length) {
    const StageId totals = add_for_parts(pipeline, id, ".carries", pipeline.stage(id).type, scan.count_parts(length));
    const Stage update = pipeline.stage(id);
    const ExprList variables = pipeline.stage(totals).variables;
    const Point site = pipeline.syms(update.site);
    const Stage& source = pipeline.stage(update.source);
    // A second reader of the source would force a copy of it.
    const bool is_light = source.kind == StageKind::Pure && outer_reductions(pipeline, {source.value}).empty();
    const Expr before = is_light ? at_point(pipeline, source, source.value, site) : pipeline.read(update.source, site);
    const Expr term = replace_in(pipeline, scan.term, {{pipeline.read(id, site), before}});
    const Bounds part = scan.part(pipeline.sym(variables.back()), length);
    pipeline.stage(totals).value =
        pipeline.entry.exprs.reduce(scan.reduction, at_point(pipeline, update, term, pipeline.syms(variables)),
                                    {{scan.variable, part.low.expr, (part.high + 1).expr}});

    Stage running = pipeline.stage(totals);
    running.kind = StageKind::Update;
    running.source = totals;
    const Region region = pipeline.region(totals);
    running.site = pipeline.variables_over(region.box);
    running.variables.assign(running.site.begin(), running.site.end() - 1);
    running.loops = {{running.site.back(), pipeline.number(1).expr, (region.box.back().high + 1).expr}};
    Point at = pipeline.syms(running.site);
    const StageId carries = pipeline.add(std::move(running), region, id);
    const Expr own = pipeline.read(carries, at);
    at.back() = at.back() - 1;
    pipeline.stage(carries).value = pipeline.algebra.op(scan.op, {pipeline.read(carries, at), own});
    return carries;
}

}  // namespace

void part_scans(Pipeline& pipeline, const Machine& machine) {
    constexpr int64_t kCpuPartBytes = 128 << 10;  // Read twice, the second time from the cache.
    constexpr int64_t kLeastParts = 8;
    for (const StageId id : std::vector(pipeline.order)) {
        const auto scan = as_scan(pipeline, id, pipeline.stage(id));
        if (!scan || !can_team_scan(machine, *scan)) continue;
        const int bytes = bytes_of(pipeline.stage(id).type);
        const int64_t length =
            machine.is_gpu ? int64_t{machine.chunk_threads} * longest_scan_run(bytes) : kCpuPartBytes / bytes;
        const bool is_long = pipeline.algebra.upper_bound(scan->range.extent()) > kLeastParts * length;
        if (!is_long || estimate_free_points(pipeline, id) >= machine.busy_tiles) continue;
        const bool looks_back = machine.groups_progress && bytes <= 4;
        const int words_per_part = scan->rounds(pipeline) && !machine.is_gpu ? 2 : 1;
        const StageId helper = looks_back ? add_for_parts(pipeline, id, ".progress", Type::U64,
                                                          scan->count_parts(length) * words_per_part + 1)
                                          : add_carries(pipeline, id, *scan, length);
        pipeline.scan_parts[id] = {length, helper, looks_back};
    }
}

}  // namespace weft::rewrite
