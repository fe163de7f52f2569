#include "compiler/analysis/scan.h"

#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/accesses.h"
#include "compiler/graph/running_total.h"

namespace weft {

Bounds Scan::part(Sym number, int64_t length) const {
    const Sym first = origin() + number * length;
    return {max(first, range.low), first + min(range.high - first, first.algebra->number(length - 1))};
}

std::optional<size_t> find_summed_axis(Pipeline& pipeline, StageId id, const Stage& update) {
    const auto total = graph::find_running_total(pipeline.entry.exprs, update, id);
    if (!total || total->is_at_site || update.loops.size() != 1) return std::nullopt;
    const graph::Range& loop = update.loops[0];
    index::Substitution step_back = {{loop.variable, (pipeline.sym(loop.variable) - (loop.reversed ? -1 : 1)).expr}};
    std::optional<size_t> summed;
    for (size_t axis = 0; axis < update.rank; ++axis) {
        const Expr place = update.site[axis];
        if (pipeline.algebra.substitute(place, step_back) != pipeline[total->read].operands[axis]) return std::nullopt;
        if (!pipeline.algebra.depends_on(place, loop.variable)) continue;
        const Sym move = pipeline.sym(place) - pipeline.sym(pipeline[total->read].operands[axis]);
        if (summed || !move.number()) return std::nullopt;
        summed = axis;
    }
    return summed;
}

std::optional<Scan> as_scan(Pipeline& pipeline, StageId id, const Stage& update) {
    using graph::Reduction;
    if (update.kind != StageKind::Update || update.loops.size() != 1 || update.variables.size() + 1 != update.rank)
        return std::nullopt;
    const graph::Range& loop = update.loops[0];
    if (loop.reversed || update.site.back() != loop.variable || !is_fixed(pipeline, loop)) return std::nullopt;
    if (update.type == Type::Bool || (pipeline.strict_float && is_float(update.type))) return std::nullopt;

    Syms at = pipeline.syms(update.site);
    const Expr own = pipeline.read(id, at);
    at.back() = at.back() - 1;
    const Expr previous = pipeline.read(id, at);
    const graph::Node& node = pipeline[update.value];
    for (const Reduction reduction : {Reduction::Sum, Reduction::Min, Reduction::Max}) {
        if (node.op != graph::combiner_of(reduction, update.type)) continue;
        if (node.operands[0] != previous && node.operands[1] != previous) break;
        const Expr term = node.operands[node.operands[0] == previous ? 1 : 0];
        const std::vector<Access> accesses = accesses_in(pipeline, {term});
        const auto is_harmless = [&](const Access& access) {
            return access.read == own || pipeline[access.read].stage() != id;
        };
        if (!std::all_of(accesses.begin(), accesses.end(), is_harmless)) break;
        return Scan{reduction, node.op, term, loop.variable, {pipeline.sym(loop.begin), pipeline.sym(loop.end) - 1}};
    }
    return std::nullopt;
}

bool is_compaction(Pipeline& pipeline, StageId id) {
    const auto parts = pipeline.scan_parts.find(id);
    return parts != pipeline.scan_parts.end() && reads_stage(pipeline, pipeline.stage(id).site, parts->second.helper);
}

bool can_team_scan(const Machine& machine, const Scan& scan) { return machine.is_gpu || scan.op == Op::Add; }

int longest_scan_run(int bytes) { return bytes > 4 ? 11 : 23; }

}  // namespace weft
