// The gradient of an update: of one that accumulates, that writes each element once, or whose last writer wins.
#include <fmt/core.h>

#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/gradient/reverser.h"
#include "compiler/gradient/writers.h"
#include "compiler/transform/stepping.h"

namespace weft::gradient {
namespace {

/// An update `own = own op term`, or with `Const` for `op` just `own = term`, where nothing else reads its stage.
struct Scatter {
    Op op = Op::Const;
    Expr term = 0;
};

std::optional<Scatter> as_scatter_of(Pipeline& pipeline, StageId id, const Stage& update) {
    const auto is_own = [&](Expr expr) {
        const graph::Node& read = pipeline[pipeline[expr].op == Op::If ? pipeline[expr].operands[1] : expr];
        return read.op == Op::Read && read.stage() == id && read.operands == update.site;
    };
    Scatter scatter{Op::Const, update.value};
    if (const graph::Node& choice = pipeline[update.value];
        update.filter && choice.op == Op::Select && is_own(choice.operands[2]))
        scatter.term = choice.operands[1];
    const graph::Node& node = pipeline[scatter.term];
    if (node.op == Op::Add || node.op == Op::Sub || node.op == Op::Min || node.op == Op::Max) {
        if (is_own(node.operands[0])) scatter = {node.op, node.operands[1]};
        if (is_own(node.operands[1]) && node.op != Op::Sub) scatter = {node.op, node.operands[0]};
    }
    ExprList rest = update.site;
    rest.insert(rest.end(), {scatter.term, update.filter.value_or(scatter.term)});
    return reads_stage(pipeline, rest, id) ? std::nullopt : std::optional(scatter);
}

/// Returns `value` with each read of the stage `id` replaced.
Expr replace_reads(Pipeline& pipeline, Expr value, StageId id, FunctionRef<Expr(const ExprList&)> replacement) {
    index::Substitution memo;
    return transform(pipeline, value, memo, [&](Expr expr) {
        return pipeline[expr].op == Op::Read && pipeline[expr].stage() == id
                   ? replacement(ExprList(pipeline[expr].operands))
                   : expr;
    });
}

/// Returns a point clamped to a box, on the axes of an update that are not free.
ExprList held_to(const Stage& update, ExprList point, const Box& box) {
    for (size_t axis = 0; axis < update.rank; ++axis) {
        if (!is_free(update, axis))
            point[axis] = min(max(box[axis].low.algebra->sym(point[axis]), box[axis].low), box[axis].high).expr;
    }
    return point;
}

Expr choose(Pipeline& pipeline, Expr condition, Expr then, Expr otherwise) {
    const auto known = pipeline.entry.exprs.constant_of(condition);
    return known ? (known->bits != 0 ? then : otherwise)
                 : pipeline.entry.exprs.op(Op::Select, {condition, then, otherwise});
}

}  // namespace

/// Leaves a pure stage, a scatter, or an update that writes each element once.
void Reverser::restate_update(StageId id) {
    Stage& update = stages_[id];
    const StageId source = update.source;
    if (update.variables.size() == update.rank && update.loops.empty())
        return make_pure(update, update.site, replace_reads(pipeline_, update.value, id, [&](const ExprList& at) {
                             return read(source, at);
                         }));
    if (!update.loops.empty() && !as_scatter_of(pipeline_, id, update) && !Writers(pipeline_, update).are_unique())
        keep_history(id);
}

/// Gives each turn of an update's first loop a plane of its own, so that no element is written twice.
void Reverser::keep_history(StageId id) {
    Stage& update = stages_[id];
    const graph::Range time = update.loops[0];
    Stage turn = update;
    turn.loops.erase(turn.loops.begin());
    const Writers writers(pipeline_, turn);
    if (!is_fixed(pipeline_, time) || !writers.are_unique()) {
        throw Error{fmt::format("this update of '{}' overwrites values that its gradient needs", update.name),
                    update.location,
                    "make its outer ranges 'for' loops of the pipeline, whose turns are kept at checkpoints"};
    }
    const Sym plane = time.reversed ? pipeline_.sym(time.end) - 1 - pipeline_.sym(time.variable)
                                    : pipeline_.sym(time.variable) - pipeline_.sym(time.begin);
    const Sym last = max(pipeline_.sym(time.end) - pipeline_.sym(time.begin), pipeline_.number(0));
    const auto in_plane = [](Sym number, ExprList at) {
        at.insert(at.begin(), number.expr);
        return at;
    };
    Box box = box_of(id);
    const StageId start = add_stage(update.name + ".start", update.type, update.rank + 1);
    const ExprList point = variables_of(ranges_over(box, update.source));
    make_pure(stages_[start], in_plane(algebra_.variable("turn"), point),
              read(update.source, held_to(update, point, box)));

    // A turn visits every element, and hands on those that it does not write.
    const StageId history = add_stage(update.name + ".history", update.type, update.rank + 1);
    const Ranges elements = ranges_over(box, update.source);
    ExprList site = variables_of(elements);
    for (const Expr variable : update.variables) site[axis_of(update, variable)] = variable;
    Stage& planes = stages_[history];
    planes.kind = StageKind::Update;
    planes.source = start;
    planes.variables = update.variables;
    planes.site = in_plane(plane + 1, site);
    planes.loops = writers.in_order(elements);
    planes.loops.insert(planes.loops.begin(), time);
    index::Substitution step = writers.step_of(site);
    const auto at_this_step = [&](const ExprList& at) {
        const Expr is_new =
            algebra_.op(Op::And, {writers.writes(at, false), exprs_.op(Op::Not, {writers.writes(at, true)})});
        const Expr decided = transforms::settle(pipeline_, is_new, margins_of(pipeline_, update.loops));
        return algebra_.substitute(
            choose(pipeline_, decided, read(history, in_plane(plane + 1, at)), read(history, in_plane(plane, at))),
            step);
    };
    const Expr value = replace_reads(pipeline_, update.value, id, at_this_step);
    index::Substitution nearest;
    for (const graph::Range& loop : turn.loops) {
        const auto bound = [&](Expr end) { return algebra_.substitute(pipeline_.sym(end), nearest); };
        nearest[loop.variable] =
            max(min(pipeline_.sym(step.at(loop.variable)), bound(loop.end) - 1), bound(loop.begin)).expr;
    }
    planes.value = choose(pipeline_, writers.writes(site, false), algebra_.substitute(value, nearest),
                          read(history, in_plane(plane, site)));
    box.insert(box.begin(), {pipeline_.number(0), last});
    for (const StageId added : {start, history}) {
        boxes_[added] = box;
        active_.insert(added);
        forward_stage(added);
    }
    histories_[id] = history;
    make_pure(update, point, read(history, in_plane(last, point)));
}

void Reverser::backward_update(StageId id, StageId total) {
    const Stage& update = stages_[id];
    const auto scatter = as_scatter_of(pipeline_, id, update);
    if (!scatter || (scatter->op != Op::Add && scatter->op != Op::Sub)) {
        if (update.loops.empty()) return backward_assignment(id, total);
        if (!Writers(pipeline_, update).are_unique()) return backward_winners(id, total);
        return reads_stage(pipeline_, {update.value}, id) ? backward_recurrence(id, total)
                                                          : backward_assignment(id, total);
    }
    contribute_all(update.source, total, box_of(id));
    Expr value = read(total, update.site);
    if (update.filter)
        value = exprs_.make(
            {Op::If, exprs_.type_of(value), 0, {*update.filter, value, exprs_.integer(exprs_.type_of(value), 0)}});
    pass_back(
        id, scatter->term,
        {scatter->op == Op::Sub ? exprs_.op(Op::Neg, {value}) : value, update.filter.value_or(algebra_.boolean(true))},
        domain_of(id));
}

/// No step reads or overwrites what another has written.
void Reverser::backward_assignment(StageId id, StageId total) {
    const Stage& update = stages_[id];
    const StageId rest = add_gradient(update.source, update.rank);
    emit_copy(rest, total);
    emit({Kind::Assign, rest, update.site, exprs_.integer(stages_[rest].type, 0), update.loops});
    contribute_all(update.source, rest, box_of(id));
    const Expr value =
        replace_reads(pipeline_, update.value, id, [&](const ExprList& at) { return read(update.source, at); });
    pass_back(id, value, {read(total, update.site), algebra_.boolean(true)}, domain_of(id));
}

/// Each value is still there, in the result or in the source. The gradient runs through the same steps backwards.
void Reverser::backward_recurrence(StageId id, StageId total) {
    const Stage& update = stages_[id];
    const Writers writers(pipeline_, update);
    const Ranges domain = domain_of(id);
    const Expr always = algebra_.boolean(true);
    Syms known = margins_of(pipeline_, domain);
    const auto as_it_was = [&](const ExprList& at) {
        return exprs_.op(Op::Select, {writers.writes(at, true), read(update.source, at), read(id, at)});
    };
    const Expr value = settled(replace_reads(pipeline_, update.value, id, as_it_was), domain);
    if (exprs_[value].op != Op::Read) values_[id][value] = read(id, update.site);

    // It is 0 wherever no step writes.
    const StageId flow = add_stage("d_" + update.name + ".steps", gradient_type(update.type), update.rank);
    const Box box = box_of(id);
    const Ranges elements = ranges_over(box, update.source);
    const ExprList point = variables_of(elements);

    const Expr is_written = writers.writes(point, false);
    emit({.stage = flow,
          .places = point,
          .value = masked(exprs_, is_written, read(total, held_to(update, point, box)))});
    const Expr is_kept = settled(exprs_.op(Op::Not, {is_written}), elements);
    if (has_gradient(update.source) && is_kept != algebra_.boolean(false))
        pending_[update.source].push_back({elements, point, {read(total, point), is_kept}});

    ExprList twins;
    index::Substitution as_twins;
    for (const graph::Range& range : domain)
        twins.push_back(as_twins[range.variable] = algebra_.variable(exprs_.name_of(range.variable)).expr);
    Statement steps{Kind::Add, flow, update.site, std::nullopt, update.loops};
    for (Expr& place : steps.places) place = algebra_.substitute(place, as_twins);
    for (graph::Range& loop : steps.loops)
        loop = {as_twins.at(loop.variable), algebra_.substitute(loop.begin, as_twins),
                algebra_.substitute(loop.end, as_twins), !loop.reversed};
    for (Sym& margin : known) margin = algebra_.substitute(margin, as_twins);
    Sweep inner{id, false};
    sweep(inner, value, {read(flow, steps.places), always}, domain);
    for (const auto& [to, contribution] : inner.found) {
        if (to != id) continue;
        const Expr part = gather_in_recurrence(pipeline_, contribution, pipeline_.syms(steps.places), known, twins);
        steps.value = steps.value ? exprs_.op(Op::Add, {*steps.value, part}) : part;
    }
    if (steps.value) emit(std::move(steps));

    Sweep outer{id};
    sweep(outer, value, {read(flow, update.site), always}, domain);
    for (auto& [to, contribution] : outer.found) {
        Expr& taken = contribution.adjoint.taken;
        if (to == id)
            taken = settled(
                exprs_.op(Op::And, {taken, exprs_.op(Op::Not, {writers.writes(contribution.subscripts, false)})}),
                contribution.domain);
        const StageId target = to == id ? update.source : to;
        if (has_gradient(target) && taken != algebra_.boolean(false))
            pending_[target].push_back(std::move(contribution));
    }
}

/// Returns a value without the choices that its ranges decide, those of its reductions included.
Expr Reverser::settled(Expr value, const Ranges& domain) {
    index::Substitution inner;
    for (const Expr reduce : outer_reductions(pipeline_, {value})) {
        const graph::Node& node = exprs_[reduce];
        Ranges around = domain;
        std::ranges::copy(node.ranges(), std::back_inserter(around));
        inner[reduce] =
            exprs_.reduce(node.reduction(), settled(node.operands[0], around), node.ranges(), node.location);
    }
    return transforms::settle(pipeline_, replace_in(pipeline_, value, inner), margins_of(pipeline_, domain));
}

/// Of the steps that write an element, the last that gives it its final value takes the gradient.
void Reverser::backward_winners(StageId id, StageId total) {
    const Stage& update = stages_[id];
    const Scatter scatter = as_scatter_of(pipeline_, id, update).value_or(Scatter());
    const Ranges domain = domain_of(id);
    const Ranges& loops = update.loops;
    const Ranges elements = ranges_over(box_of(id), update.source);
    const ExprList point = variables_of(elements);
    const auto op = [&](Op which, Expr a, Expr b) { return exprs_.op(which, {a, b}); };
    const Expr filter = update.filter.value_or(algebra_.boolean(true));
    const auto at_site = [&](StageId array) {
        const Expr element = read(array, update.site);
        const Type type = stages_[array].type;
        return update.filter ? exprs_.make({Op::If, type, 0, {filter, element, exprs_.integer(type, 0)}}) : element;
    };
    Expr competes = filter;
    if (scatter.op != Op::Const) {
        // The extremum is found again, from the very terms with which it is compared.
        const Type type = gradient_type(update.type);
        const Expr term = lift(id, "{}.term", exprs_.cast(type, scatter.term), variables_of(domain));
        const StageId best = add_stage(update.name + ".best", type, update.rank);
        emit_copy(best, update.source);
        emit({Kind::Assign, best, update.site, op(scatter.op, read(best, update.site), term), loops, update.filter});
        competes = op(Op::And, filter, op(Op::Eq, term, at_site(best)));
    }
    const Expr nobody = exprs_.integer(Type::I32, INT32_MIN);
    Expr wins = filter;
    StageId winner = 0;
    for (const graph::Range& loop : loops) {
        winner = add_stage(update.name + ".winner", Type::I32, update.rank);
        const Expr step = exprs_.cast(Type::I32, loop.variable);
        emit({.stage = winner, .places = point, .value = nobody});
        emit({Kind::Assign, winner, update.site, step, loops,
              exprs_.constant_of(competes) ? std::nullopt : std::optional(competes)});
        wins = op(Op::And, wins, op(Op::Eq, at_site(winner), step));
    }
    if (has_gradient(update.source))
        pending_[update.source].push_back(
            {elements, point, {read(total, point), op(Op::Eq, read(winner, point), nobody)}});
    pass_back(id, scatter.term, {at_site(total), wins}, domain);
}

}  // namespace weft::gradient
