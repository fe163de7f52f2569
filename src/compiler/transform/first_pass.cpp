#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

/// Whether an update walks forwards along `axis` to the end of its region, looking only back.
bool sweeps_to_end(Pipeline& pipeline, StageId id, size_t axis) {
    Stage& update = pipeline.stage(id);
    const graph::Range& loop = update.loops[0];
    if (loop.reversed || !is_fixed(pipeline, loop) || pipeline.sym(loop.end) != pipeline.region(id).box[axis].high + 1)
        return false;
    const std::vector<Access> accesses = accesses_of(pipeline, update);
    return std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
        const graph::Node& read = pipeline[access.read];
        return read.stage() != id ||
               (pipeline.sym(read.operands[axis]) - pipeline.sym(loop.variable)).number().value_or(1) <= 0;
    });
}

}  // namespace

void skip_first_passes(Pipeline& pipeline) {
    const std::vector<int> reads = count_reads_by_others(pipeline);
    for (const StageId id : pipeline.order) {
        Stage& update = pipeline.stage(id);
        if (update.kind != StageKind::Update || update.loops.size() != 1 || update.variables.size() + 1 != update.rank)
            continue;
        const Stage& source = pipeline.stage(update.source);
        const size_t axis = std::ranges::find(update.site, update.loops[0].variable) - update.site.begin();
        if (source.kind != StageKind::Pure || reads[update.source] > 0 || axis == update.rank ||
            !outer_reductions(pipeline, {source.value}).empty())
            continue;
        Region region = pipeline.region(update.source);
        if (region.box != pipeline.region(id).box || !sweeps_to_end(pipeline, id, axis)) continue;
        // At least the first element stays with the definition, so that its region is never empty.
        const Sym begin = pipeline.sym(update.loops[0].begin);
        if (!proves_at_most(region.box[axis].low + 1, begin)) continue;

        const Point site = pipeline.syms(update.site);
        update.value = replace_in(pipeline, update.value,
                                  {{pipeline.read(id, site), at_point(pipeline, source, source.value, site)}});
        pipeline.stored_regions[update.source] = region;
        region.box[axis].high = min(region.box[axis].high, begin - 1);
        pipeline.regions[update.source] = region;
    }
}

}  // namespace weft::transforms
