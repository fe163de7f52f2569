#include "compiler/region/sharp_spans.h"

#include <algorithm>
#include <set>

#include "compiler/bounds/accesses.h"
#include "compiler/index/span_arithmetic.h"
#include "compiler/region/real_intervals.h"

namespace weft::region {
namespace {

using index::Span;
using index::Spans;

constexpr int64_t kLongestPlainPeriod = 16;  ///< Such a remainder picks a channel or a phase, and all are wanted.

class Sharpener {
  public:
    Sharpener(Pipeline& pipeline, lower::PlanBuilder& plan)
        : pipeline_(pipeline), algebra_(pipeline.algebra), plan_(plan) {}

    /// None, if it knows no more than `spans` does.
    std::optional<Bounds> sharpen(Expr subscript, const std::vector<graph::Range>& ranges, Spans spans) {
        for (const graph::Range& range : ranges)
            spans.bind(range.variable, {spans.of(range.begin).low, spans.of((pipeline_.sym(range.end) - 1).expr).high});
        const Expr expanded = expand(subscript);
        bool knows_more = false;
        std::optional<Expr> remainder;
        for_each_node(pipeline_, {expanded}, [&](Expr part) {
            knows_more |= bind_conversion(part, spans);
            if (is_periodic(part)) remainder = part;
        });
        if (!remainder && !knows_more) return std::nullopt;
        const Span span = remainder ? by_periods(expanded, *remainder, spans) : spans.of(expanded);
        if (!is_planned(span.low) || !is_planned(span.high)) return std::nullopt;
        return Bounds{*span.low, *span.high};
    }

  private:
    /// Whether the stage is a formula of its position, such as the row that a resize reads.
    bool is_positional(StageId id) {
        if (const auto found = positional_.find(id); found != positional_.end()) return found->second;
        const Stage& stage = pipeline_.stage(id);
        if (stage.kind != StageKind::Pure) return false;
        bool result = true;
        for_each_node(pipeline_, {stage.value}, [&](Expr part) {
            const graph::Node& node = pipeline_[part];
            result = result && node.op != Op::Reduce && (node.op != Op::Read || is_positional(node.stage()));
        });
        return positional_[id] = result;
    }

    /// Writes out the reads of such stages.
    Expr expand(Expr expr) {
        return transform(pipeline_, expr, expanded_, [&](Expr part) {
            const graph::Node& node = pipeline_[part];
            if (node.op != Op::Read || !is_positional(node.stage())) return part;
            const Stage& stage = pipeline_.stage(node.stage());
            index::Substitution place;
            for (size_t axis = 0; axis < stage.rank; ++axis) place[stage.variables[axis]] = node.operands[axis];
            return algebra_.substitute(expand(stage.value), place);
        });
    }

    /// Whether the plan can compute it: the variables of a reduction inside a subscript are not bound.
    bool is_planned(const index::End& end) {
        return end && std::ranges::all_of(algebra_.variables_of(end->expr), [&](Expr v) { return plan_.is_bound(v); });
    }

    /// Gives a conversion from a float to an integer its span.
    bool bind_conversion(Expr expr, Spans& spans) {
        const graph::Node& node = pipeline_[expr];
        if (node.op != Op::Cast || !is_integer(node.type) || !is_float(pipeline_[node.operands[0]].type)) return false;
        const auto of_integer = [&](Expr integer) -> std::optional<Ends> {
            const Span span = spans.of(integer);
            if (!is_planned(span.low) || !is_planned(span.high)) return std::nullopt;
            return Ends{plan_.evaluate(span.low->expr), plan_.evaluate(span.high->expr)};
        };
        const Span limits = index::everything(algebra_, node.type);
        const index::Interval range = {*limits.low->number(), *limits.high->number()};
        const std::optional<Ends> ends =
            bound_conversion(pipeline_.entry.exprs, plan_, node.operands[0], range, of_integer);
        if (!ends) return false;
        const Span span = {algebra_.variable("low", range), algebra_.variable("high", range)};
        plan_.bind(span.low->expr, ends->low);
        plan_.bind(span.high->expr, ends->high);
        spans.bind(expr, span);
        return true;
    }

    bool is_periodic(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (node.op != Op::Rem || node.type != Type::Index) return false;
        const Expr period = node.operands[1];
        return algebra_.is_fixed(period) && pipeline_.sym(period).number().value_or(INT64_MAX) > kLongestPlainPeriod;
    }

    /// Where the dividend stays within two periods, each is bounded by itself: there the quotient is a constant, and so
    /// is the direction of a mirror.
    Span by_periods(Expr subscript, Expr remainder, Spans& spans) {
        const Sym dividend = pipeline_.sym(pipeline_[remainder].operands[0]);
        const Sym period = pipeline_.sym(pipeline_[remainder].operands[1]);
        const Span reach = spans.of(dividend.expr);
        if (!is_planned(reach.low) || !is_planned(reach.high)) return {};
        const Sym first = *reach.low / period;
        const Sym last = *reach.high / period;
        const auto within = [&](Sym quotient) {
            const Sym start = quotient * period;
            const Sym offset = algebra_.variable("offset", {0, INT32_MAX});
            const Sym known = algebra_.variable("quotient");
            plan_.bind(known.expr, plan_.evaluate(quotient.expr));
            spans.bind(offset.expr,
                       {max(*reach.low - start, pipeline_.number(0)), min(*reach.high - start, period - 1)});
            index::Substitution parts = {{remainder, offset.expr}, {(dividend / period).expr, known.expr}};
            return spans.of(algebra_.substitute(subscript, parts));
        };
        const Expr applies = algebra_.op(Op::And, {at_most(pipeline_.number(1), period), at_most(last, first + 1)});
        return index::choose(applies, hull(within(first), within(last)), index::everything(algebra_, Type::I32));
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    lower::PlanBuilder& plan_;
    std::map<StageId, bool> positional_;
    index::Substitution expanded_;
};

}  // namespace

std::map<std::pair<StageId, size_t>, Bounds> sharp_reads(Pipeline& pipeline, lower::PlanBuilder& plan, StageId reader) {
    Stage& stage = pipeline.stage(reader);
    Box box;
    for (const Expr variable : stage.variables) box.push_back(pipeline.region(reader).box[axis_of(stage, variable)]);
    const Spans fresh(pipeline.algebra, stage.variables, box);
    Spans plain = fresh;
    Sharpener sharpener(pipeline, plan);

    std::map<std::pair<StageId, size_t>, Bounds> all;
    std::set<std::pair<StageId, size_t>> sharpened;
    for (const Access& access : accesses_of(pipeline, stage)) {
        const graph::Node& read = pipeline[access.read];
        if (read.stage() == reader || pipeline.stage(read.stage()).kind == StageKind::Table) continue;
        for (size_t axis = 0; axis < read.operands.size(); ++axis) {
            const Span usual = plain.over(read.operands[axis], access.ranges);  // Inference has found both its ends.
            Bounds bounds = {*usual.low, *usual.high};
            if (const std::optional<Bounds> sharp = sharpener.sharpen(read.operands[axis], access.ranges, fresh)) {
                bounds = {max(bounds.low, sharp->low), min(bounds.high, sharp->high)};
                sharpened.insert({read.stage(), axis});
            }
            Bounds& held = all.try_emplace({read.stage(), axis}, bounds).first->second;
            held = {min(held.low, bounds.low), max(held.high, bounds.high)};
        }
    }
    std::erase_if(all, [&](const auto& item) { return !sharpened.contains(item.first); });
    return all;
}

}  // namespace weft::region
