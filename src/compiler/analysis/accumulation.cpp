#include "compiler/analysis/accumulation.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/graph/running_total.h"

namespace weft {

using graph::Reduction;

namespace {

/// For a range whose ends are two reads of one array: returns its bound, over the elements of that. Otherwise 0.
double terms_shared(Pipeline& pipeline, const graph::Range& range) {
    if (pipeline.algebra.is_exact(range.begin) || pipeline.algebra.is_exact(range.end)) return 0;
    const std::vector<Access> ends = accesses_in(pipeline, {range.begin, range.end});
    const auto bound = index::Spans(pipeline.algebra).of(range.end).high;
    if (ends.size() != 2 || pipeline[ends[0].read].stage() != pipeline[ends[1].read].stage() || !bound ||
        !pipeline.algebra.is_fixed(bound->expr) || pipeline.estimate(*bound) >= INT32_MAX)
        return 0;
    const Box& offsets = pipeline.region(pipeline[ends[0].read].stage()).box;
    return static_cast<double>(pipeline.estimate(*bound)) / pipeline.estimate_points(offsets);
}

}  // namespace

std::optional<Accumulation> as_accumulation(Pipeline& pipeline, StageId update) {
    const Stage& stage = pipeline.stage(update);
    if (stage.kind != StageKind::Update || (pipeline.strict_float && is_float(stage.type))) return std::nullopt;
    const graph::Node& node = pipeline[stage.value];
    const Expr current = pipeline.read(update, pipeline.syms(stage.site));
    for (const Reduction reduction : {Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max}) {
        if (node.op != graph::combiner_of(reduction, stage.type)) continue;
        if (node.operands[0] == current) return Accumulation{reduction, node.op, node.operands[1]};
        if (node.operands[1] == current) return Accumulation{reduction, node.op, node.operands[0]};
    }
    return std::nullopt;
}

std::optional<Accumulation> as_scatter(Pipeline& pipeline, StageId update) {
    const auto accumulation = as_accumulation(pipeline, update);
    if (!accumulation) return std::nullopt;
    ExprList others = roots_of(pipeline.stage(update));
    others[0] = accumulation->term;
    return reads_stage(pipeline, others, update) ? std::nullopt : accumulation;
}

bool reads_stage(Pipeline& pipeline, const ExprList& roots, StageId id) {
    bool found = false;
    for_each_node(pipeline, roots,
                  [&](Expr expr) { found = found || (pipeline[expr].op == Op::Read && pipeline[expr].stage() == id); });
    return found;
}

bool is_fixed(Pipeline& pipeline, const graph::Range& range) {
    return pipeline.algebra.is_fixed(range.begin) && pipeline.algebra.is_fixed(range.end);
}

double estimate_trips(Pipeline& pipeline, StageId stage, const std::vector<graph::Range>& ranges) {
    double trips = 1;
    for (const graph::Range& range : ranges) {
        if (const graph::Node& end = pipeline[range.end];
            end.op == Op::Select && pipeline[end.operands[0]].op == Op::IsNan && end.operands[2] == range.begin) {
            constexpr double kRare = 1e-3;  // The range is empty but for a NaN.
            trips *= kRare;
            continue;
        }
        Sym length = pipeline.sym(range.end) - pipeline.sym(range.begin);
        for (const Expr variable : pipeline.stage(stage).variables) {
            if (!pipeline.algebra.depends_on(length.expr, variable)) continue;
            const Bounds& bounds = pipeline.region(stage).box[axis_of(pipeline.stage(stage), variable)];
            length = pipeline.algebra.substitute(length, {{variable, ((bounds.low + bounds.high) / 2).expr}});
        }
        // Where data give one length for the whole stage, as of the filled part of a cache, its bound is a fair guess.
        const auto is_steady = [&](const Access& access) { return pipeline.algebra.variables_of(access.read).empty(); };
        if (!pipeline.algebra.is_exact(length.expr) &&
            std::ranges::all_of(accesses_in(pipeline, {range.end}), is_steady)) {
            const auto bound = index::Spans(pipeline.algebra, {}, {}).of(length.expr).high;
            if (bound && pipeline.estimate(*bound) < (1 << 24)) length = *bound;
        }
        // Where they give both ends for each element, as of a sparse matrix's rows, the elements likely share it.
        if (const double shared = terms_shared(pipeline, range); shared > 0) {
            trips *= std::max(shared, 1.0);
            continue;
        }
        trips *= static_cast<double>(std::max<int64_t>(pipeline.estimate(length), 1));
    }
    return trips;
}

double estimate_free_points(Pipeline& pipeline, StageId id) {
    const Stage& stage = pipeline.stage(id);
    Box free;
    for (const Expr variable : stage.variables) free.push_back(pipeline.region(id).box[axis_of(stage, variable)]);
    return pipeline.estimate_points(free);
}

bool is_long_sum(Pipeline& pipeline, StageId update) {
    constexpr double kMostPlainTerms = 1024;
    const Stage& stage = pipeline.stage(update);
    const auto total = graph::find_running_total(pipeline.entry.exprs, stage, update);
    if (!total || total->is_product || pipeline.strict_float) return false;
    // Given the other loops, an element meets only one step of a loop that moves a single axis of the site.
    double terms = 1;
    std::vector<double> spared(stage.rank, 1);
    for (const graph::Range& loop : stage.loops) {
        const auto length =
            static_cast<double>(pipeline.algebra.upper_bound(pipeline.sym(loop.end) - pipeline.sym(loop.begin)));
        terms *= length;
        const auto moves = [&](Expr place) { return pipeline.algebra.depends_on(place, loop.variable); };
        if (!total->is_at_site || std::ranges::count_if(stage.site, moves) != 1) continue;
        const auto place = std::ranges::find_if(stage.site, moves);
        const Sym own = pipeline.sym(loop.variable) * pipeline.sym(*place).linear().factor_of(loop.variable);
        double& longest = spared[place - stage.site.begin()];
        if (!moves((pipeline.sym(*place) - own).expr)) longest = std::max(longest, length);
    }
    for (const double length : spared) terms /= length;
    return terms > kMostPlainTerms;
}

std::optional<PlainScatter> as_plain_scatter(Pipeline& pipeline, StageId id, const Stage& update) {
    if (update.kind != StageKind::Update || update.loops.empty()) return std::nullopt;
    const graph::Node& node = pipeline[update.value];
    const Expr own = pipeline.read(id, pipeline.syms(update.site));
    PlainScatter scatter{.term = update.value, .identity = Scalar::of_bits(update.type, 0)};
    const bool joins = node.op == Op::Add || (node.op >= Op::And && node.op <= Op::Max);
    if (joins && std::ranges::count(node.operands, own) > 0 && !(pipeline.strict_float && is_float(update.type))) {
        scatter.op = node.op;
        scatter.term = node.operands[node.operands[0] == own ? 1 : 0];
        if (node.op == Op::And) scatter.identity = Scalar::of_int(update.type, update.type == Type::Bool ? 1 : -1);
        if (node.op == Op::Min || node.op == Op::Max)
            scatter.identity = graph::identity_of(node.op == Op::Min ? Reduction::Min : Reduction::Max, update.type);
    }
    ExprList others = update.site;
    others.push_back(scatter.term);
    for (const graph::Range& loop : update.loops) others.insert(others.end(), {loop.begin, loop.end});
    return reads_stage(pipeline, others, id) ? std::nullopt : std::optional(scatter);
}

std::optional<Expr> sparse_test_of(Pipeline& pipeline, StageId id, const Stage& update) {
    const auto scatter = as_plain_scatter(pipeline, id, update);
    const auto moves_term = [&](Expr variable) {
        const auto depends = [&](Expr expr) { return pipeline.algebra.depends_on(expr, variable); };
        return (scatter && depends(scatter->term)) || std::ranges::any_of(update.loops, [&](const graph::Range& loop) {
                   return depends(loop.begin) || depends(loop.end);
               });
    };
    if (!scatter || !scatter->op || update.variables.empty() || std::ranges::any_of(update.variables, moves_term) ||
        !is_often_identity(pipeline, scatter->term, scatter->identity))
        return std::nullopt;
    return pipeline.algebra.op(Op::Ne, {scatter->term, pipeline.entry.exprs.constant(scatter->identity)});
}

bool has_atomics(const Machine& machine, Type type) {
    return bytes_of(type) == 4 || (machine.has_wide_atomics && bytes_of(type) == 8 && is_integer(type));
}

bool can_scatter_atomically(Pipeline& pipeline, const Machine& machine, StageId update) {
    const Stage& stage = pipeline.stage(update);
    const auto scatter = as_plain_scatter(pipeline, update, stage);
    return machine.is_gpu && scatter && scatter->op && has_atomics(machine, stage.type) &&
           std::ranges::all_of(stage.loops, [&](const graph::Range& loop) { return is_fixed(pipeline, loop); });
}

bool can_scatter_in_chunks(Pipeline& pipeline, StageId update) {
    const Stage& stage = pipeline.stage(update);
    return as_plain_scatter(pipeline, update, stage) && !stage.loops.back().reversed;
}

bool can_turn_in_plan(Pipeline& pipeline, StageId stepped) {
    return std::ranges::all_of(pipeline.stage(stepped).loops,
                               [&](const graph::Range& loop) { return is_fixed(pipeline, loop); });
}

double estimate_turns(Pipeline& pipeline, StageId id) {
    const auto step = pipeline.steps.find(id);
    return step == pipeline.steps.end() ? 1 : estimate_trips(pipeline, id, pipeline.stage(step->second.stepped).loops);
}

bool is_often_identity(const Pipeline& pipeline, Expr term, Scalar identity) {
    const graph::Node& node = pipeline[term];
    if (node.op == Op::Const) return node.immediate == identity.bits;
    if (node.type == Type::Bool) return true;
    if (node.op == Op::Cast) return identity.bits == 0 && is_often_identity(pipeline, node.operands[0], identity);
    return node.op == Op::Select && (is_often_identity(pipeline, node.operands[1], identity) ||
                                     is_often_identity(pipeline, node.operands[2], identity));
}

}  // namespace weft
