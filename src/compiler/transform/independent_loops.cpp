// Turns an update's loops whose steps never meet into free variables.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

/// The axis on which each step of the loop has a place of its own, and reads the stage nowhere else.
std::optional<size_t> own_axis(Pipeline& pipeline, StageId id, Stage& update, const graph::Range& loop) {
    if (!is_fixed(pipeline, loop)) return std::nullopt;
    const std::vector<Access> accesses = accesses_of(pipeline, update);
    for (size_t axis = 0; axis < update.rank; ++axis) {
        const Expr offset = (pipeline.sym(update.site[axis]) - pipeline.sym(loop.variable)).expr;
        const auto stays = [&](const Access& access) {
            const graph::Node& read = pipeline[access.read];
            return read.stage() != id || read.operands[axis] == update.site[axis];
        };
        if (pipeline.algebra.is_fixed(offset) && std::ranges::all_of(accesses, stays)) return axis;
    }
    return std::nullopt;
}

/// Changes nothing if the loop must stay.
void free_loop(Pipeline& pipeline, StageId id, Stage& update, Region& region, size_t number, bool may_narrow) {
    const graph::Range loop = update.loops[number];
    const auto axis = own_axis(pipeline, id, update, loop);
    if (!axis) return;
    const Sym offset = pipeline.sym(update.site[*axis]) - pipeline.sym(loop.variable);
    const Bounds visited = {pipeline.sym(loop.begin) + offset, pipeline.sym(loop.end) - 1 + offset};
    Bounds& bounds = region.box[*axis];
    if (!proves_at_most(visited.low, bounds.low) || !proves_at_most(bounds.high, visited.high)) {
        if (!may_narrow) return;
        bounds = {max(bounds.low, visited.low), min(bounds.high, visited.high)};
        region.conditions.push_back(bounds.extent() - 1);
    }

    const Expr variable = pipeline.variables_over({bounds}, {loop.variable})[0];
    update.loops.erase(update.loops.begin() + static_cast<ptrdiff_t>(number));
    index::Substitution moved = {{loop.variable, (pipeline.sym(variable) - offset).expr}};
    for (Expr* expr : expressions_of(update)) *expr = pipeline.algebra.substitute(*expr, moved);
    update.site[*axis] = variable;
    update.computed_axes &= ~(1U << *axis);
    update.variables.push_back(variable);
    std::ranges::sort(update.variables, {}, [&](Expr free) { return axis_of(update, free); });
}

void free_loops(Pipeline& pipeline, const Machine& machine, bool may_narrow) {
    constexpr double kLeastPoints = 16;
    for (const StageId id : pipeline.order) {
        if (pipeline.stage(id).kind != StageKind::Update || pipeline.scan_parts.contains(id)) continue;
        Stage update = pipeline.stage(id);
        Region region = pipeline.region(id);
        for (size_t number = update.loops.size(); number-- > 0;)
            free_loop(pipeline, id, update, region, number, may_narrow);
        if (update.loops.size() == pipeline.stage(id).loops.size()) continue;

        // A scatter's own parallel forms are better than a few free points, and on a GPU than any.
        Box free;
        for (const Expr variable : update.variables) free.push_back(region.box[axis_of(update, variable)]);
        if (free.size() < update.rank &&
            (pipeline.estimate_points(free) < kLeastPoints || can_scatter_atomically(pipeline, machine, id)))
            continue;
        if (region.box != pipeline.region(id).box) pipeline.stored_regions[id] = pipeline.region(id);
        pipeline.stage(id) = std::move(update);
        pipeline.regions[id] = std::move(region);
    }
}

}  // namespace

void free_whole_loops(Pipeline& pipeline, const Machine& machine) { free_loops(pipeline, machine, false); }

void free_partial_loops(Pipeline& pipeline, const Machine& machine) { free_loops(pipeline, machine, true); }

}  // namespace weft::transforms
