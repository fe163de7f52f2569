#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/scan.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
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

void turn_scans_forwards(Pipeline& pipeline, const Setting& setting) {
    constexpr const char* kSuffix = ".reversed";
    constexpr double kLeastSteps = 4096;
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage update = pipeline.stage(id);
        if (update.kind != StageKind::Update || update.loops.size() != 1 || !update.loops[0].reversed ||
            update.site.empty() || update.site.back() != update.loops[0].variable ||
            estimate_free_points(pipeline, id) >= setting.machine.busy_tiles ||
            estimate_trips(pipeline, id, update.loops) < kLeastSteps ||
            !setting.permissions.may_replace(pipeline, id, kSuffix))
            continue;
        Region region = pipeline.region(id);
        const Bounds row = region.box.back();
        const auto mirrored = [&](Syms point) {
            point.back() = row.high - point.back();
            return point;
        };
        region.box.back() = {pipeline.number(0), row.extent() - 1};
        const graph::Range& loop = update.loops[0];
        const Bounds steps = {row.high - (pipeline.sym(loop.end) - 1), row.high - pipeline.sym(loop.begin)};
        Stage scan = update;
        scan.name += kSuffix;
        scan.shape.reset();
        scan.site.back() = pipeline.variables_over({steps}, {loop.variable})[0];
        scan.loops = {{scan.site.back(), steps.low.expr, (steps.high + 1).expr}};
        index::Substitution turned = {{loop.variable, (row.high - pipeline.sym(scan.site.back())).expr}};
        const auto read_by = [&](StageId reader) {
            index::Substitution memo;
            return transform(pipeline, pipeline.algebra.substitute(update.value, turned), memo, [&](Expr expr) {
                const graph::Node& node = pipeline[expr];
                return node.op == Op::Read && node.stage() == id
                           ? pipeline.read(reader, mirrored(pipeline.syms(node.operands)))
                           : expr;
            });
        };
        scan.value = read_by(id);
        const auto form = as_scan(pipeline, id, scan);
        if (!form || !can_team_scan(setting.machine, *form)) continue;

        const ExprList variables = pipeline.variables_over(region.box);
        scan.source = pipeline.add_pure(id, kSuffix, region, variables,
                                        pipeline.read(update.source, mirrored(pipeline.syms(variables))));
        const StageId forwards = pipeline.add(std::move(scan), std::move(region), id);
        pipeline.stage(forwards).value = read_by(forwards);
        const ExprList own = pipeline.variables_over(pipeline.region(id).box, update.site);
        make_pure(pipeline.stage(id), own, pipeline.read(forwards, mirrored(pipeline.syms(own))));
    }
}

}  // namespace weft::transforms
