// Adds up what a stage's readers contribute, and passes that on.
#include <algorithm>
#include <utility>

#include "compiler/analysis/dependences.h"
#include "compiler/bounds/accesses.h"
#include "compiler/gradient/reverser.h"
#include "compiler/transform/stepping.h"

namespace weft::gradient {
namespace {

/// Returns the element that an extension shows at a position.
Sym fold(graph::Border border, Sym position, Sym extent) {
    const Sym zero = position.algebra->number(0);
    if (border == graph::Border::Wrap) return position % extent;
    if (border == graph::Border::Mirror)
        position = min(position % (extent * 2), extent * 2 - 1 - position % (extent * 2));
    if (border == graph::Border::Reflect) {
        const Sym period = max(extent * 2 - 2, zero + 1);
        position = min(position % period, period - position % period);
    }
    return min(max(position, zero), extent - 1);
}

/// Returns the sides and corners of `outer` that lie around `inner`.
std::vector<Box> parts_outside(const Box& inner, const Box& outer) {
    std::vector<Box> parts = {inner};
    for (size_t axis = 0; axis < inner.size(); ++axis) {
        const std::vector<Box> before = parts;
        for (const Bounds side :
             {Bounds{outer[axis].low, inner[axis].low - 1}, Bounds{inner[axis].high + 1, outer[axis].high}}) {
            if (proves_at_most(side.high + 1, side.low)) continue;
            for (const Box& part : before) parts.emplace_back(part)[axis] = side;
        }
    }
    parts.erase(parts.begin());
    return parts;
}

constexpr size_t kMostTaps = 4;  // Each step works out the terms of all.

}  // namespace

void Reverser::backward(StageId first, StageId end) {
    for (StageId id = end; id-- > first;) {
        const Stage& stage = stages_[id];
        if (stage.kind == StageKind::Looped) {
            backward_loop(stage.loop);
            id = stages_[plain_.entry.loops[stage.loop].results[0]].carried;
        } else if (stage.kind != StageKind::Input && pending_.contains(id)) {
            backward_stage(id);
        }
    }
}

void Reverser::backward_stage(StageId id) {
    const Stage& stage = stages_[id];
    if (stage.kind == StageKind::Extend) return backward_extension(id);
    if (stage.kind == StageKind::Launched && plain_.calls.contains(stage.launch))
        return backward_call(plain_.calls.at(stage.launch), id);
    const StageId total = total_of(id, box_of(id));
    if (stage.kind == StageKind::Update) return backward_update(id, total);
    if (stage.kind == StageKind::Launched) return contribute_all(stage.source, total, box_of(id));
    pass_back(id, stage.value, {read(total, stage.variables), algebra_.boolean(true)}, domain_of(id));
    if (!histories_.contains(id)) return;
    for (const StageId added : {histories_.at(id), stages_[histories_.at(id)].source}) backward_stage(added);
}

/// Stencils are gathered as if there were no border, and what falls outside is then folded in.
void Reverser::backward_extension(StageId id) {
    const Stage& stage = stages_[id];
    const Box whole = pipeline_.whole(id);
    const auto pass_on = [&](Contribution contribution) {
        Expr is_inside = algebra_.boolean(true);
        for (size_t axis = 0; axis < whole.size(); ++axis) {
            const Sym position = as_index(pipeline_, contribution.subscripts[axis]);
            is_inside = algebra_.op(Op::And, {is_inside, at_most(whole[axis].low, position)});
            is_inside = algebra_.op(Op::And, {is_inside, at_most(position, whole[axis].high)});
            const Syms known = margins_of(pipeline_, contribution.domain);
            const bool stays = transforms::follows_from(known, position) &&
                               transforms::follows_from(known, whole[axis].high - position);
            const Expr folded = stays ? position.expr : fold(stage.border, position, whole[axis].extent()).expr;
            const bool is_strip_of_edge = contribution.is_sparse && stage.border == graph::Border::Edge;
            contribution.subscripts[axis] = is_strip_of_edge ? transforms::settle(pipeline_, folded, known) : folded;
        }
        const auto [value, taken] = contribution.adjoint;
        if (stage.border == graph::Border::With) {
            const Expr is_outside = exprs_.op(Op::And, {taken, exprs_.op(Op::Not, {is_inside})});
            pass_back(id, stage.value, {value, is_outside}, contribution.domain);
            contribution.adjoint.taken = exprs_.op(Op::And, {taken, is_inside});
        }
        if (has_gradient(stage.source) && (stage.border != graph::Border::With || !contribution.is_sparse))
            pending_[stage.source].push_back(std::move(contribution));
    };
    // The gradient of a shift round a whole array is the opposite shift.
    const auto is_rotation = [&](const Contribution& contribution) {
        const auto turns_axis = [&](Expr subscript, const Bounds& bounds) {
            return std::ranges::any_of(contribution.domain, [&](const graph::Range& range) {
                return (as_index(pipeline_, subscript) - pipeline_.sym(range.variable)).number() &&
                       pipeline_.sym(range.end) - pipeline_.sym(range.begin) == bounds.extent();
            });
        };
        return stage.border == graph::Border::Wrap && std::ranges::equal(contribution.subscripts, whole, turns_axis);
    };
    Box reach = whole;
    std::vector<Contribution> all = std::move(pending_.extract(id).mapped());
    for (Contribution& contribution : all) {
        const auto own = reach_of(contribution);
        const auto is_exact = [&](Expr subscript) { return algebra_.is_exact(as_index(pipeline_, subscript).expr); };
        if (!own || !std::ranges::all_of(contribution.subscripts, is_exact) || is_rotation(contribution)) {
            contribution.is_sparse = false;
            pass_on(std::move(contribution));
            continue;
        }
        reach = hull(reach, *own);
        pending_[id].push_back(std::move(contribution));
    }
    if (!pending_.contains(id)) return;
    const StageId total = total_of(id, reach);
    contribute_all(stage.source, total, whole);
    for (const Box& part : parts_outside(whole, reach)) {
        const Ranges domain = ranges_over(part, id);
        pass_on({domain, variables_of(domain), {read(total, variables_of(domain)), algebra_.boolean(true)}, true});
    }
}

StageId Reverser::total_of(StageId id, const Box& box, std::optional<StageId> into) {
    const StageId total = into ? *into : add_gradient(id, box.size());
    const ExprList at = variables_of(ranges_over(box, id));
    std::optional<Expr> sum;
    std::vector<std::vector<Contribution>> scattered;
    for (Contribution& contribution : pending_[id]) {
        // A turn that reads a little of an array must not pass over all of it.
        const auto reach = open_loops_ > 0 ? reach_of(contribution) : std::nullopt;
        if (reach && 4 * pipeline_.estimate_points(*reach) <= pipeline_.estimate_points(box))
            contribution.is_sparse = true;
        if (const auto part = gather(pipeline_, contribution, pipeline_.syms(at), box)) {
            sum = sum ? exprs_.op(Op::Add, {*sum, *part}) : *part;
        } else {
            const auto alike = std::ranges::find_if(scattered, [&](const std::vector<Contribution>& taps) {
                return taps.size() < kMostTaps && variables_of(taps[0].domain) == variables_of(contribution.domain) &&
                       is_tap(taps[0], box) && is_tap(contribution, box);
            });
            (alike == scattered.end() ? scattered.emplace_back() : *alike).push_back(std::move(contribution));
        }
    }
    pending_.erase(id);
    emit({.stage = total, .places = at, .value = sum.value_or(exprs_.integer(stages_[total].type, 0))});
    for (const std::vector<Contribution>& taps : scattered) scatter(total, as_one(taps, box));
    return total;
}

/// Whether it passes over its domain, and stays in the box even where it is not taken.
bool Reverser::is_tap(const Contribution& contribution, const Box& box) {
    const auto reach = contribution.is_sparse || contribution.domain.empty() ? std::nullopt : reach_of(contribution);
    return reach && holds(box, *reach);
}

/// One scatter takes the taps of an interpolation a row at a time, while their elements are still in the cache.
Contribution Reverser::as_one(const std::vector<Contribution>& taps, const Box& box) {
    if (taps.size() == 1) return taps[0];
    const Sym tap = algebra_.variable("tap", {0, std::ssize(taps) - 1});
    const auto chosen = [&](FunctionRef<Expr(const Contribution&)> part_of) {
        Expr choice = part_of(taps.back());
        for (size_t i = taps.size() - 1; i-- > 0;)
            choice = exprs_.op(Op::Select,
                               {at_most(tap, pipeline_.number(static_cast<int64_t>(i))), part_of(taps[i]), choice});
        return choice;
    };
    Contribution all{taps[0].domain};
    all.domain.insert(all.domain.end() - 1,
                      {tap.expr, pipeline_.number(0).expr, pipeline_.number(std::ssize(taps)).expr});
    for (size_t axis = 0; axis < box.size(); ++axis) {
        const Expr place =
            chosen([&](const Contribution& one) { return as_index(pipeline_, one.subscripts[axis]).expr; });
        all.subscripts.push_back(place);
    }
    all.adjoint = {chosen([](const Contribution& one) { return one.adjoint.value; }),
                   chosen([](const Contribution& one) { return one.adjoint.taken; })};
    // An empty array can be read through its border. Bounds inference does not see that in a choice of conditions.
    for (size_t axis = 0; axis < box.size() && all.adjoint.taken != algebra_.boolean(true); ++axis) {
        const Expr is_filled = exprs_.op(Op::Le, {box[axis].low.expr, box[axis].high.expr});
        all.adjoint.taken = exprs_.op(Op::And, {is_filled, all.adjoint.taken});
    }
    return all;
}

void Reverser::scatter(StageId into, Contribution contribution) {
    auto& [domain, subscripts, adjoint, is_sparse] = contribution;
    const bool is_filtered = adjoint.taken != algebra_.boolean(true);
    // Only a range takes a filter.
    if (is_filtered && domain.empty()) domain = ranges_over({{pipeline_.number(0), pipeline_.number(0)}}, into);
    emit({Kind::Add, into, subscripts, adjoint.value, domain,
          is_filtered ? std::optional(adjoint.taken) : std::nullopt});
}

void Reverser::contribute_all(StageId to, StageId from, const Box& box) {
    if (!has_gradient(to)) return;
    const Ranges domain = ranges_over(box, to);
    const Expr value = exprs_.cast(gradient_type(stages_[to].type), read(from, variables_of(domain)));
    pending_[to].push_back({domain, variables_of(domain), {value, algebra_.boolean(true)}});
}

/// Returns a box that holds all the elements that it adds to, if their subscripts have bounds.
std::optional<Box> Reverser::reach_of(const Contribution& contribution) {
    Box box;
    for (const Expr subscript : contribution.subscripts) {
        const auto [low, high] = index::Spans(algebra_).over(as_index(pipeline_, subscript).expr, contribution.domain);
        if (!low || !high) return std::nullopt;
        box.push_back({*low, *high});
    }
    return box;
}

}  // namespace weft::gradient
