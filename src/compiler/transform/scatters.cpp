// Scatters that a GPU's atomics cannot do as they are written.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/nest.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

/// Adds bins like the stage `id`'s that start as `initial`, and joins `term` to them as that update goes.
StageId add_bins(Pipeline& pipeline, StageId id, const char* suffix, Scalar initial, Op op, Expr term) {
    const Region region = pipeline.region(id);
    const StageId start = pipeline.add_pure(id, suffix, region, pipeline.variables_over(region.box),
                                            pipeline.entry.exprs.constant(initial));
    Stage scatter = pipeline.stage(id);
    scatter.name = pipeline.stage(start).name;
    scatter.type = initial.type;
    scatter.source = start;
    const Syms site = pipeline.syms(scatter.site);
    const StageId bins = pipeline.add(std::move(scatter), region, id);
    pipeline.stage(bins).value = pipeline.algebra.op(op, {pipeline.read(bins, site), term});
    return bins;
}

/// Joins narrow integers or bools in bins of 32 bits.
void widen(Pipeline& pipeline, StageId id, Op op, const PlainScatter& scatter) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage update = pipeline.stage(id);
    const StageId bins = add_bins(pipeline, id, ".bins", Scalar::of_int(Type::I32, scatter.identity.as_int()), op,
                                  algebra.cast(Type::I32, scatter.term));
    const ExprList variables = pipeline.variables_over(pipeline.region(id).box);
    const Syms at = pipeline.syms(variables);
    make_pure(pipeline.stage(id), variables,
              algebra.op(op, {pipeline.read(update.source, at), algebra.cast(update.type, pipeline.read(bins, at))}));
}

/// If an update keeps the old value unless a test holds, leaves it the new value alone, and returns the test.
std::optional<Expr> take_filter(Pipeline& pipeline, StageId id, Stage& update) {
    if (update.kind != StageKind::Update) return std::nullopt;
    const graph::Node node = pipeline[update.value];
    if (node.op != Op::Select || node.operands[2] != pipeline.read(id, pipeline.syms(update.site)) ||
        reads_stage(pipeline, {node.operands[0]}, id))
        return std::nullopt;
    update.value = node.operands[1];
    return node.operands[0];
}

/// The last step that assigns to an element wins. So each bin takes the largest number of a step, and then the value of
/// that step.
void find_winners(Pipeline& pipeline, StageId id, std::optional<Expr> filter) {
    index::Algebra& algebra = pipeline.algebra;
    const Stage update = pipeline.stage(id);
    const Region region = pipeline.region(id);
    const Sym zero = pipeline.number(0);
    std::vector<graph::Range> loops = update.loops;
    const auto moves_value = [&](const graph::Range& loop) { return algebra.depends_on(update.value, loop.variable); };
    loops.erase(std::ranges::find_if(loops.rbegin(), loops.rend(), moves_value).base(), loops.end());
    const auto length_of = [&](const graph::Range& loop) {
        return max(pipeline.sym(loop.end) - pipeline.sym(loop.begin), zero + 1);
    };
    Sym number = zero;
    Sym count = zero + 1;
    for (const graph::Range& loop : loops) {
        const Sym variable = pipeline.sym(loop.variable);
        number = number * length_of(loop) +
                 (loop.reversed ? pipeline.sym(loop.end) - 1 - variable : variable - pipeline.sym(loop.begin));
        count = count * length_of(loop);
    }
    if (!proves_at_most(count, zero + INT32_MAX))
        pipeline.limits.push_back(
            {-count + INT32_MAX, "on a GPU, an update that assigns through an index takes at most 2147483647 steps"});

    // Steps often share a spare element that nobody reads, and would queue for it.
    const Box wanted = part_read_by_others(pipeline, id);
    Syms margins;
    for (size_t axis = 0; axis < update.rank; ++axis) {
        const Sym place = pipeline.sym(update.site[axis]);
        if (wanted[axis] != region.box[axis])
            margins.insert(margins.end(), {place - wanted[axis].low, wanted[axis].high - place});
    }
    const Expr none = algebra.exprs.constant(Scalar::lowest(Type::I32));
    const Expr counts = algebra.op(
        Op::And, {all_hold(pipeline, margins), filter.value_or(algebra.exprs.constant(Scalar::of_bool(true)))});
    const Expr term = algebra.op(Op::Select, {counts, algebra.exprs.cast(Type::I32, number.expr), none});
    const StageId winners = add_bins(pipeline, id, ".winners", Scalar::lowest(Type::I32), Op::Max, term);

    const ExprList variables = pipeline.variables_over(region.box);
    const Syms at = pipeline.syms(variables);
    const Sym winner = pipeline.sym(pipeline.read(winners, at));
    index::Substitution step;
    for (const Expr variable : update.variables) step[variable] = variables[axis_of(update, variable)];
    Sym rest = max(winner, zero);
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
        const Sym turn = loop + 1 == loops.rend() ? min(rest, length_of(*loop) - 1) : rest % length_of(*loop);
        step[loop->variable] =
            (loop->reversed ? pipeline.sym(loop->end) - 1 - turn : pipeline.sym(loop->begin) + turn).expr;
        rest = rest / length_of(*loop);
    }
    Sym steps = zero + 1;
    for (const graph::Range& loop : update.loops) steps = min(steps, pipeline.sym(loop.end) - pipeline.sym(loop.begin));
    const Expr value = algebra.rebuild(
        {Op::If, update.type},
        {at_most(zero, winner), algebra.substitute(update.value, step), pipeline.read(update.source, at), steps.expr});
    make_pure(pipeline.stage(id), variables, value);
}

}  // namespace

void make_scatters_atomic(Pipeline& pipeline, const Setting& setting) {
    constexpr double kLeastSteps = 256;
    constexpr double kBinsForOneStep = 4096;  // One thread takes a step while the machine passes over so many bins.
    const Machine& machine = setting.machine;
    if (!machine.is_gpu) return;
    for (const StageId id : std::vector(pipeline.order)) {
        Stage update = pipeline.stage(id);
        const std::optional<Expr> filter = take_filter(pipeline, id, update);
        const auto scatter = as_plain_scatter(pipeline, id, update);
        const auto is_counted = [&](const graph::Range& loop) { return is_fixed(pipeline, loop); };
        if (!scatter || (filter && scatter->op) || !std::ranges::all_of(update.loops, is_counted)) continue;
        const double steps = estimate_trips(pipeline, id, update.loops);
        if (steps < kLeastSteps || estimate_free_points(pipeline, id) >= machine.busy_tiles * machine.threads ||
            pipeline.estimate_points(pipeline.region(id).box) > kBinsForOneStep * steps)
            continue;
        if (scatter->op) {
            if (bytes_of(update.type) < 4 && !is_float(update.type) &&
                setting.permissions.may_replace(pipeline, id, ".bins"))
                widen(pipeline, id, *scatter->op, *scatter);
            continue;
        }
        // Where no two steps meet, they will run side by side as they are.
        const Dependences dependences(pipeline, id);
        const bool are_apart = dependences.are_known() && dependences.judge({}) == Dependences::Verdict::Keeps &&
                               part_loops(pipeline, id, update, 0);
        if (are_apart || !setting.permissions.may_replace(pipeline, id, ".winners")) continue;
        pipeline.stage(id).value = update.value;
        find_winners(pipeline, id, filter);
    }
}

}  // namespace weft::transforms
