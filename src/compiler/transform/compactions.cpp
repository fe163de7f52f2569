// A *compaction* assigns the steps that pass a filter to consecutive places, which a running count of that same filter
// gives. Once each part of the steps knows how many pass before it, the parts can run side by side, and count for
// themselves.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/scan.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".passed";
constexpr int64_t kPartSteps = 16384;

class Compactor {
  public:
    Compactor(Pipeline& pipeline, StageId id)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          id_(id),
          update_(pipeline.stage(id)),
          loop_(update_.loops[0]),
          step_(pipeline.sym(loop_.variable)),
          begin_(pipeline.sym(loop_.begin)),
          end_(pipeline.sym(loop_.end)) {}

    void run(const Permissions& permissions) {
        if (!find_axis() || !find_filter() || !find_count() || !counts_filter()) return;
        const StageId passed = add_totals();
        Stage& update = pipeline_.stage(id_);
        // Lowering adds the steps that have passed in the part.
        const Expr before = pipeline_.read(passed, {(step_ - begin_) / kPartSteps});
        const Expr own = algebra_.exprs.integer(Type::I32, lead_ == lag_ ? 1 : 0);
        update.site[axis_] = replace_in(pipeline_, place_, {{count_, plus(plus(base_, own), before)}});
        update.value = algebra_.op(Op::Select, {filter_, term_, pipeline_.read(id_, pipeline_.syms(update.site))});
        pipeline_.scan_parts[id_] = {kPartSteps, passed, false};
        if (!permissions.named.contains(scan_)) retire_scan(passed, permissions);
    }

  private:
    bool moves(Expr expr) const { return algebra_.depends_on(expr, loop_.variable); }
    Expr plus(Expr a, Expr b) const { return algebra_.op(Op::Add, {a, b}); }
    Expr at_step(Expr expr, Sym step) const {
        index::Substitution at = {{loop_.variable, step.expr}};
        return algebra_.substitute(expr, at);
    }

    /// Returns an expression with the light pure stages that it reads written out, so that spellings can be compared.
    Expr opened(Expr root, int depth = 3) const {
        index::Substitution memo;
        return transform(pipeline_, root, memo, [&](Expr expr) {
            if (pipeline_[expr].op != Op::Read || depth == 0) return expr;
            const Stage stage = pipeline_.stage(pipeline_[expr].stage());
            if (stage.kind != StageKind::Pure || !outer_reductions(pipeline_, {stage.value}).empty()) return expr;
            return opened(at_point(pipeline_, stage, stage.value, pipeline_.syms(pipeline_[expr].operands)), depth - 1);
        });
    }

    bool is_number(Expr expr, int64_t value) const {
        const auto constant = algebra_.exprs.constant_of(expr);
        return constant && is_integer(constant->type) && constant->as_int() == value;
    }

    /// Returns the test, if a value is 1 where a test holds and 0 elsewhere.
    std::optional<Expr> test_behind(Expr value) const {
        const graph::Node node = pipeline_[value];
        if (node.type == Type::Bool) return plain_test(value);
        if (node.op == Op::Cast && !is_float(node.type)) return test_behind(node.operands[0]);
        if (node.op == Op::Select && is_number(node.operands[1], 1) && is_number(node.operands[2], 0))
            return plain_test(node.operands[0]);
        return std::nullopt;
    }

    /// Sees through a test of a flag that is itself a test.
    Expr plain_test(Expr test) const {
        const graph::Node node = pipeline_[test];
        if (node.op == Op::Cast) return test_behind(node.operands[0]).value_or(test);
        for (size_t side = 0; is_comparison(node.op) && side < 2; ++side) {
            const Expr other = node.operands[1 - side];
            const bool asks_for_one =
                node.op == Op::Eq ? is_number(other, 1)
                                  : is_number(other, 0) && (node.op == Op::Ne || (node.op == Op::Lt && side == 1));
            if (const auto inner = asks_for_one ? test_behind(node.operands[side]) : std::nullopt) return *inner;
        }
        return test;
    }

    /// The other axes must be a few channels.
    bool find_axis() {
        constexpr int64_t kMostChannels = 8;
        int64_t channels = 1;
        for (size_t axis = 0; axis < update_.rank; ++axis) {
            if (!is_free(update_, axis)) axis_ = axis;
            const int64_t extent = pipeline_.region(id_).box[axis].extent().number().value_or(kMostChannels + 1);
            if (is_free(update_, axis)) channels = std::min(channels * extent, kMostChannels + 1);
        }
        place_ = opened(update_.site[axis_]);
        const auto holds = [&](Expr variable) { return algebra_.depends_on(place_, variable); };
        return channels > 0 && channels <= kMostChannels && std::ranges::none_of(update_.variables, holds);
    }

    /// The steps that fail either keep the old value, or go to a spare element that nobody reads.
    bool find_filter() {
        const graph::Node value = pipeline_[update_.value];
        term_ = update_.value;
        if (value.op == Op::Select && value.operands[2] == pipeline_.read(id_, pipeline_.syms(update_.site))) {
            filter_ = value.operands[0];
            term_ = value.operands[1];
        } else if (!find_spare()) {
            return false;
        }
        const auto holds = [&](Expr variable) { return algebra_.depends_on(filter_, variable); };
        return !reads_stage(pipeline_, {filter_, term_, place_}, id_) && std::ranges::none_of(update_.variables, holds);
    }

    bool find_spare() {
        std::optional<Expr> choice;
        for_each_node(pipeline_, {place_}, [&](Expr expr) {
            if (pipeline_[expr].op == Op::Select && moves(pipeline_[expr].operands[1]) &&
                !moves(pipeline_[expr].operands[2]))
                choice = expr;
        });
        if (!choice) return false;
        const ExprList parts = pipeline_[*choice].operands;
        const Sym spare = pipeline_.sym(replace_in(pipeline_, place_, {{*choice, parts[2]}}));
        const Bounds wanted = part_read_by_others(pipeline_, id_)[axis_];
        if (moves(spare.expr) || !(proves_at_most(wanted.high + 1, spare) || proves_at_most(spare + 1, wanted.low)))
            return false;
        filter_ = parts[0];
        place_ = replace_in(pipeline_, place_, {{*choice, parts[1]}});
        return true;
    }

    /// The place must be the count, moved and clamped by amounts that stay the same.
    bool find_count() {
        count_ = place_;
        while (pipeline_[count_].op != Op::Read) {
            const graph::Node node = pipeline_[count_];
            if (node.type != Type::Index && node.type != Type::I32) return false;
            ExprList moving;
            if (node.type == Type::Index && node.op != Op::Min && node.op != Op::Max && node.op != Op::Cast) {
                for (const index::Term& term : algebra_.linear(count_).terms) {
                    if (moves(term.atom) && (term.factor != 1 || term.atom == count_)) return false;
                    if (moves(term.atom)) moving.push_back(term.atom);
                }
            } else if (node.op == Op::Min || node.op == Op::Max || node.op == Op::Cast || node.op == Op::Add ||
                       (node.op == Op::Sub && !moves(node.operands[1]))) {
                std::ranges::copy_if(node.operands, std::back_inserter(moving), [&](Expr part) { return moves(part); });
            }
            if (moving.size() != 1) return false;
            count_ = moving[0];
        }
        scan_ = pipeline_[count_].stage();
        const auto lag = pipeline_[count_].operands.size() == 1
                             ? (pipeline_.sym(pipeline_[count_].operands[0]) - step_).number()
                             : std::nullopt;
        lag_ = lag.value_or(0);
        return lag && pipeline_[count_].type == Type::I32;
    }

    /// Whether the count is a running sum of the filter, over all the steps.
    bool counts_filter() {
        const Stage counter = pipeline_.stage(scan_);
        const auto scan = as_scan(pipeline_, scan_, counter);
        if (!scan || scan->op != Op::Add) return false;
        const auto first_value = [&](Sym at) { return pipeline_.read(counter.source, {at}); };
        const Sym own = pipeline_.sym(scan->variable);
        const Expr term = replace_in(pipeline_, scan->term, {{pipeline_.read(scan_, {own}), first_value(own)}});
        const auto is_test_of = [&](Expr value, Sym step) {
            return test_behind(opened(value)) == plain_test(opened(at_step(filter_, step)));
        };
        for (lead_ = lag_; lead_ <= lag_ + 1; ++lead_) {
            index::Substitution at = {{scan->variable, (step_ + lead_).expr}};
            if (!is_test_of(algebra_.substitute(term, at), step_) || !proves_at_most(end_ - 1 + lag_, scan->range.high))
                continue;
            counted_ = {scan->range.low - 1, min(scan->range.high, end_ - 1 + lead_)};
            is_all_counted_ = proves_at_most(scan->range.high, end_ - 1 + lead_);
            base_ = opened(first_value(counted_.low));
            if (begin_ + lead_ == scan->range.low) return true;
            // The first element is often no part of the scan's loop, and has its own test in it.
            const bool has_first_test = lead_ == lag_ && begin_ + lead_ == counted_.low && is_test_of(base_, begin_);
            base_ = algebra_.exprs.integer(Type::I32, 0);
            if (has_first_test) return true;
        }
        return false;
    }

    /// Returns the number of steps from `first` up to `end` that pass.
    Expr count_passing(Sym first, Sym end) const {
        const Sym step = algebra_.variable(algebra_.exprs.name_of(loop_.variable), algebra_.range(loop_.variable));
        return algebra_.exprs.reduce(graph::Reduction::Sum, algebra_.cast(Type::I32, at_step(filter_, step)),
                                     {{step.expr, first.expr, end.expr}});
    }

    /// Adds a stage with the number of steps that pass before each part, and after the last.
    StageId add_totals() {
        const Sym zero = pipeline_.number(0);
        const Sym steps = max(end_ - begin_, zero);
        Region region{{{zero, ceil_div(steps, kPartSteps)}}, pipeline_.region(id_).conditions};
        // With no steps it reads nothing.
        std::erase_if(region.conditions, [&](Sym condition) { return implies({end_ - begin_ - 1}, condition); });
        const ExprList variables = pipeline_.variables_over(region.box);
        const Sym part = pipeline_.sym(variables[0]);
        const Sym first = max(part - 1, zero) * kPartSteps;
        const Expr own =
            count_passing(begin_ + first, begin_ + first + min(steps - first, min(part, zero + 1) * kPartSteps));
        const StageId counts = pipeline_.add_pure(id_, kSuffix, region, variables, own);

        Stage running = pipeline_.stage(counts);
        running.kind = StageKind::Update;
        running.source = counts;
        running.variables.clear();
        running.site = pipeline_.variables_over(region.box);
        running.loops = {{running.site[0], (zero + 1).expr, (region.box[0].high + 1).expr}};
        const Sym at = pipeline_.sym(running.site[0]);
        const StageId totals = pipeline_.add(std::move(running), region, id_);
        pipeline_.stage(totals).value = plus(pipeline_.read(totals, {at - 1}), pipeline_.read(totals, {at}));
        return totals;
    }

    std::vector<StageId> readers_of(StageId id) const {
        std::vector<StageId> readers;
        for (const StageId other : pipeline_.order) {
            Stage& stage = pipeline_.stage(other);
            if (other != id &&
                ((is_in_place(stage) && stage.source == id) || reads_stage(pipeline_, roots_of(stage), id)))
                readers.push_back(other);
        }
        return readers;
    }

    bool is_later(StageId id) const {
        return std::ranges::find(pipeline_.order, id) > std::ranges::find(pipeline_.order, id_);
    }

    bool is_handed_out(StageId id) const {
        const auto is_result = [&](const graph::Parameter& parameter) { return parameter.result == id; };
        return std::ranges::any_of(pipeline_.entry.parameters, is_result) || !pipeline_.entry.launches.empty() ||
               !pipeline_.entry.functions.empty();
    }

    void remove_unread(const Permissions& permissions) {
        const std::vector<StageId> order = pipeline_.order;
        for (auto id = std::ranges::find(order, id_); id-- != order.begin();) {
            const bool is_light = pipeline_.stage(*id).kind == StageKind::Pure || *id == scan_;
            if (!is_light || is_handed_out(*id) || permissions.named.contains(*id) || !readers_of(*id).empty())
                continue;
            std::erase(pipeline_.order, *id);
            pipeline_.regions[*id].reset();
        }
    }

    /// If later stages want only a few of the counts, such as the last, they count from the start of its part.
    void retire_scan(StageId passed, const Permissions& permissions) {
        remove_unread(permissions);
        const std::vector<StageId> readers = readers_of(scan_);
        const auto wants_few = [&](StageId id) {
            const Stage& stage = pipeline_.stage(id);
            return stage.kind == StageKind::Pure && stage.rank == 0 &&
                   outer_reductions(pipeline_, {stage.value}).empty() && (is_later(id) || readers_of(id).empty());
        };
        const bool is_always_there = std::ranges::all_of(pipeline_.region(passed).conditions, [&](Sym condition) {
            return implies(pipeline_.region(scan_).conditions, condition);
        });
        if (!is_all_counted_ || !is_always_there || is_handed_out(scan_) || !pipeline_.entry.loops.empty() ||
            !std::ranges::all_of(readers, wants_few))
            return;
        const StageId source = pipeline_.stage(scan_).source;
        for (const StageId reader : readers) {
            index::Substitution memo;
            const Expr value = transform(pipeline_, pipeline_.stage(reader).value, memo, [&](Expr expr) {
                if (pipeline_[expr].op != Op::Read || pipeline_[expr].stage() != scan_) return expr;
                const Sym at = pipeline_.sym(pipeline_[expr].operands[0]);
                const Sym end = max(min(at - lead_ + 1, end_), begin_);
                const Sym part = (end - begin_) / kPartSteps;
                const Expr total =
                    plus(plus(base_, pipeline_.read(passed, {part})), count_passing(begin_ + part * kPartSteps, end));
                const Expr is_counted = all_hold(pipeline_, {at - counted_.low, counted_.high - at});
                if (is_counted == algebra_.boolean(true)) return total;
                return algebra_.op(Op::Select, {is_counted, total, pipeline_.read(source, {at})});
            });
            pipeline_.stage(reader).value = value;
            if (is_later(reader)) continue;
            std::erase(pipeline_.order, reader);
            pipeline_.order.insert(std::ranges::find(pipeline_.order, id_) + 1, reader);
        }
        remove_unread(permissions);
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    Stage update_;
    graph::Range loop_;
    Sym step_;
    Sym begin_;
    Sym end_;

    size_t axis_ = 0;  ///< The one that is not free.
    Expr place_ = 0;   ///< Along that, of a step that passes.
    Expr filter_ = 0;
    Expr term_ = 0;
    Expr count_ = 0;  ///< The read of the scan in `place_`.
    StageId scan_ = 0;
    int64_t lag_ = 0;   ///< A step reads the scan so far after its own number.
    int64_t lead_ = 0;  ///< Its test is added so far after it.
    Expr base_ = 0;     ///< The count before the first step.
    Bounds counted_;    ///< The elements of the scan that follow from the steps' tests.
    bool is_all_counted_ = false;
};

}  // namespace

void part_compactions(Pipeline& pipeline, const Setting& setting) {
    constexpr double kLeastSteps = 1024;
    if (setting.machine.is_gpu || setting.machine.has_one_core) return;
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& update = pipeline.stage(id);
        if (update.kind != StageKind::Update || update.loops.size() != 1 || update.loops[0].reversed ||
            update.variables.size() + 1 != update.rank || !is_fixed(pipeline, update.loops[0]) ||
            estimate_trips(pipeline, id, update.loops) < kLeastSteps ||
            !setting.permissions.may_replace(pipeline, id, kSuffix))
            continue;
        Compactor(pipeline, id).run(setting.permissions);
    }
}

}  // namespace weft::transforms
