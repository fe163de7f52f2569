// A long recurrence `s[i] = a * s[i - 1] + b`, on a GPU. Each part runs from a state of zero, the true states at the
// parts' starts follow from those results and the parts' gains, and then each part runs again from its true state.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

using graph::Reduction;

constexpr const char* kSuffix = ".linear";
constexpr int64_t kPartLength = 512;

class Parter {
  public:
    Parter(Pipeline& pipeline, StageId id)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          id_(id),
          update_(pipeline.stage(id)),
          loop_(update_.loops[0]) {}

    void run() {
        Syms at = pipeline_.syms(update_.site);
        const Expr own = pipeline_.read(id_, at);
        value_ = replace_in(pipeline_, update_.value, {{own, pipeline_.read(update_.source, at)}});
        at.back() = at.back() - direction();
        previous_ = pipeline_.read(id_, at);
        const auto gain = waits(value_) ? gain_of(value_) : std::nullopt;
        if (!gain || algebra_.exprs.constant_of(*gain) == Scalar::of_int(update_.type, 1))
            return;  // A sum has its own form.

        const StageId from_zero = add_parts([&](const Syms&) { return algebra_.exprs.constant({update_.type, 0}); });
        const StageId states = add_states(from_zero, add_for_parts(Reduction::Product, *gain));
        const StageId results = add_parts([&](const Syms& part) { return pipeline_.read(states, part); });
        finish(results, is_float(update_.type)
                            ? std::optional(add_for_parts(Reduction::Max, algebra_.op(Op::Abs, {*gain})))
                            : std::nullopt);
    }

  private:
    int64_t direction() const { return loop_.reversed ? -1 : 1; }
    Sym first() const { return loop_.reversed ? pipeline_.sym(loop_.end) - 1 : pipeline_.sym(loop_.begin); }
    Sym steps() const { return pipeline_.sym(loop_.end) - pipeline_.sym(loop_.begin); }
    Sym parts() const { return (steps() - 1) / kPartLength + 1; }
    bool waits(Expr expr) const { return reads_stage(pipeline_, {expr}, id_); }

    /// Returns what `expr` multiplies the previous element by; or nothing, unless it is linear in that.
    std::optional<Expr> gain_of(Expr expr, int depth = 8) const {
        const graph::Node& node = pipeline_[expr];
        if (expr == previous_ || !waits(expr))
            return algebra_.exprs.constant(Scalar::of_int(update_.type, expr == previous_ ? 1 : 0));
        const bool is_linear = node.op == Op::Add || node.op == Op::Sub || node.op == Op::Neg ||
                               (node.op == Op::Mul && waits(node.operands[0]) != waits(node.operands[1])) ||
                               (node.op == Op::Div && is_float(node.type) && !waits(node.operands[1])) ||
                               (node.op == Op::Select && !waits(node.operands[0]));
        if (!is_linear || depth == 0) return std::nullopt;
        ExprList operands = node.operands;
        for (size_t i = node.op == Op::Select ? 1 : 0; i < operands.size(); ++i) {
            const bool is_factor = (node.op == Op::Mul || node.op == Op::Div) && !waits(operands[i]);
            const auto gain = is_factor ? operands[i] : gain_of(operands[i], depth - 1);
            if (!gain) return std::nullopt;
            operands[i] = *gain;
        }
        return algebra_.op(node.op, operands);
    }

    /// The update's rows, with an element for each part.
    Region region_of_parts() const {
        Region region = pipeline_.region(id_);
        region.box.back() = {pipeline_.number(0), parts() - 1};
        region.conditions.push_back(steps() - 1);
        return region;
    }

    /// Returns `expr` at a step of a part. The last part repeats the last step, and nothing reads what comes of that.
    Expr at_step(Expr expr, const Syms& part, Sym step) const {
        index::Substitution placed = {
            {loop_.variable, (first() + min(part.back() * kPartLength + step, steps() - 1) * direction()).expr}};
        for (const Expr variable : update_.variables) placed[variable] = part[axis_of(update_, variable)].expr;
        return algebra_.substitute(expr, placed);
    }

    StageId add_for_parts(Reduction reduction, Expr term) {
        const Region region = region_of_parts();
        const ExprList variables = pipeline_.variables_over(region.box);
        const Sym step = algebra_.variable("k", {0, kPartLength - 1});
        return pipeline_.add_pure(
            id_, kSuffix, region, variables,
            algebra_.exprs.reduce(reduction, at_step(term, pipeline_.syms(variables), step),
                                  {{step.expr, pipeline_.number(0).expr, pipeline_.number(kPartLength).expr}}));
    }

    /// Adds a recurrence along the last axis of `region`, from its second element on.
    StageId add_recurrence(const Region& region, FunctionRef<Expr(const Syms& row)> start,
                           FunctionRef<Expr(const Syms& row, Sym place, Expr previous)> next) {
        const ExprList variables = pipeline_.variables_over(region.box);
        const StageId source = pipeline_.add_pure(id_, kSuffix, region, variables,
                                                  start(pipeline_.syms({variables.begin(), variables.end() - 1})));
        Stage update = pipeline_.stage(source);
        update.kind = StageKind::Update;
        update.source = source;
        update.site = pipeline_.variables_over(region.box);
        update.variables.assign(update.site.begin(), update.site.end() - 1);
        update.loops = {{update.site.back(), (region.box.back().low + 1).expr, (region.box.back().high + 1).expr}};
        const Syms row = pipeline_.syms(update.variables);
        Syms before = pipeline_.syms(update.site);
        const Sym place = std::exchange(before.back(), before.back() - 1);
        const StageId added = pipeline_.add(std::move(update), region, id_);
        pipeline_.stage(added).value = next(row, place, pipeline_.read(added, before));
        return added;
    }

    /// A row for each part, after an element -1 that holds its state.
    StageId add_parts(FunctionRef<Expr(const Syms& part)> state) {
        Region region = region_of_parts();
        region.box.push_back({pipeline_.number(-1), pipeline_.number(kPartLength - 1)});
        const Expr stand_in = algebra_.exprs.variable("previous", update_.type);
        const Expr value = replace_in(pipeline_, value_, {{previous_, stand_in}});
        return add_recurrence(region, state, [&](const Syms& part, Sym step, Expr previous) {
            return replace_in(pipeline_, at_step(value, part, step), {{stand_in, previous}});
        });
    }

    StageId add_states(StageId from_zero, StageId gains) {
        const auto with = [](Syms row, const Syms& more) {
            row.insert(row.end(), more.begin(), more.end());
            return row;
        };
        return add_recurrence(
            region_of_parts(),
            [&](const Syms& row) { return pipeline_.read(update_.source, with(row, {first() - direction()})); },
            [&](const Syms& row, Sym part, Expr previous) {
                const Expr carried = algebra_.op(Op::Mul, {pipeline_.read(gains, with(row, {part - 1})), previous});
                return algebra_.op(
                    Op::Add,
                    {carried, pipeline_.read(from_zero, with(row, {part - 1, pipeline_.number(kPartLength - 1)}))});
            });
    }

    /// A float gain above 1 can overflow in a part's product where the results do not. The update then runs as written.
    void finish(StageId results, std::optional<StageId> largest_gains) {
        const Region region = pipeline_.region(id_);
        const ExprList variables = pipeline_.variables_over(region.box, update_.site);
        Syms at = pipeline_.syms(variables);
        const Expr old = pipeline_.read(update_.source, at);
        const Sym step = (at.back() - first()) * direction();
        const Sym inside = min(max(step, pipeline_.number(0)), steps() - 1);
        at.back() = inside / kPartLength;
        at.push_back(inside % kPartLength);
        const Expr is_updated = algebra_.op(Op::And, {at_most(pipeline_.number(0), step), at_most(step, steps() - 1)});
        const Expr value =
            algebra_.rebuild({Op::If, update_.type}, {is_updated, pipeline_.read(results, at), old, steps().expr});
        const StageId parted = pipeline_.add_pure(id_, kSuffix, region, variables, value);
        if (!largest_gains) {
            const ExprList own = pipeline_.variables_over(region.box, update_.site);
            return make_pure(pipeline_.stage(id_), own, pipeline_.read(parted, pipeline_.syms(own)));
        }

        Region rows = region;
        rows.box.pop_back();
        const ExprList row = pipeline_.variables_over(rows.box);
        Syms part = pipeline_.syms(row);
        part.push_back(algebra_.variable("part", {0, INT32_MAX}));
        const Expr largest = algebra_.exprs.reduce(Reduction::Max, pipeline_.read(*largest_gains, part),
                                                   {{part.back().expr, pipeline_.number(0).expr, parts().expr}});
        const StageId grows = pipeline_.add_pure(
            id_, kSuffix, rows, row,
            algebra_.op(Op::Lt, {algebra_.exprs.constant(Scalar::of_int(update_.type, 1)), largest}));
        pipeline_.always_stored.insert(grows);
        const Sym end = select(pipeline_.read(grows, pipeline_.syms(update_.variables)), pipeline_.sym(loop_.end),
                               pipeline_.sym(loop_.begin));
        Stage& serial = pipeline_.stage(id_);
        serial.source = parted;
        serial.value = value_;
        serial.loops[0].end = end.expr;
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    Stage update_;
    graph::Range loop_;
    Expr value_ = 0;  ///< With the element's own old value read from the source.
    Expr previous_ = 0;
};

}  // namespace

void part_linear_scans(Pipeline& pipeline, const Setting& setting) {
    constexpr double kLeastParts = 16;
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& update = pipeline.stage(id);
        const bool walks_rows = update.kind == StageKind::Update && update.loops.size() == 1 &&
                                update.variables.size() + 1 == update.rank && update.rank < 8 &&
                                update.site.back() == update.loops[0].variable && is_fixed(pipeline, update.loops[0]);
        if (walks_rows && setting.machine.is_gpu && bytes_of(update.type) >= 4 && !pipeline.strict_float &&
            estimate_free_points(pipeline, id) < setting.machine.busy_tiles &&
            estimate_trips(pipeline, id, update.loops) >= kLeastParts * kPartLength &&
            reads_stage(pipeline, {update.value}, id) && !is_long_sum(pipeline, id) &&
            setting.permissions.may_replace(pipeline, id, kSuffix))
            Parter(pipeline, id).run();
    }
}

}  // namespace weft::transforms
