#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/kernel/flow.h"
#include "compiler/check/limits.h"
#include "compiler/check/pipeline.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Statement;
using graph::StageKind;
using Kind = Symbol::Kind;

// The variables by which a turn ends early. They have the names of keywords, which no program can use.
constexpr const char* kBroke = "break";
constexpr const char* kContinued = "continue";

constexpr int64_t kForever = int64_t{1} << 62;
/// The turns of a stencil's loop that are checked as one, so that a tile can take them all.
constexpr int kTurnsAtOnce = 4;

bool has_reduction(const Expression& expression) {
    return !expression.ranges.empty() || expression.kind == Expression::Kind::Block ||
           std::ranges::any_of(expression.operands, has_reduction);
}

}  // namespace

Expr Pipeline::has_left() {
    const Symbol* broke = scope_->find(kBroke);
    return broke == nullptr ? constant(Scalar::of_bool(false))
                            : exprs_.op(Op::Or, {broke->id, scope_->find(kContinued)->id});
}

void Pipeline::exit(const Statement& statement) {
    const char* word = statement.kind == Statement::Kind::Break ? kBroke : kContinued;
    if (!may_exit_) {
        fail(statement.location, fmt::format("'{}' must be inside a 'for' or a 'while'", word),
             scope_->find(word) != nullptr ? "a 'const for' is unrolled, and cannot be left early" : "");
    }
    scope_->find(word)->id = constant(Scalar::of_bool(true));
}

std::vector<std::pair<std::string, Symbol*>> Pipeline::changed_by(const Repetition& repetition) {
    Flow flow = flow_of(repetition.body);
    if (flow.breaks && !repetition.has_own_exits) flow.assigned.insert(kBroke);
    if (flow.continues && !repetition.has_own_exits) flow.assigned.insert(kContinued);
    for (const Expression* call : flow.calls) {
        const Symbol* callee = called_entry(*call);
        for (size_t i = 0; callee != nullptr && i < std::min(call->operands.size(), callee->routine->inputs.size());
             ++i) {
            if (callee->routine->inputs[i].inout) flow.assigned.insert(root_of(call->operands[i]).text);
        }
    }
    std::vector<std::pair<std::string, Symbol*>> changed;
    if (repetition.counter != nullptr) changed.emplace_back("for", repetition.counter);
    for (const std::string& root : flow.assigned) {
        for (const auto& [name, symbol] : symbols_under(root)) {
            const bool is_array = symbol->is_stage() && symbol->kind != Kind::Input &&
                                  (!symbol->defined || has_shape(entry_.stages[symbol->id]));
            if (is_array || symbol->kind == Kind::ScalarVariable) changed.emplace_back(name, symbol);
        }
    }
    return changed;
}

uint32_t Pipeline::repeat(Repetition repetition, FunctionRef<Expr(Expr)> check_turn) {
    graph::Loop& loop = repetition.loop;
    const Location at = loop.location;
    uint32_t depth = 0;
    for (auto outer = entry_.open_loop; outer; outer = entry_.loops[*outer].parent) ++depth;
    if (depth == kMaxLoopNesting) {
        fail(at, fmt::format("a pipeline's loops and branches nest at most {} deep", kMaxLoopNesting),
             "what follows a 'break' or a 'continue' counts as one more");
    }
    auto changed = changed_by(repetition);
    loop.is_gated = repetition.enters.has_value();
    Symbol gate{.kind = Kind::ScalarVariable,
                .id = exprs_.cast(Type::I32, repetition.enters.value_or(exprs_.integer(Type::I32, 0)))};
    if (loop.is_gated || changed.empty()) changed.emplace_back(repetition.has_own_exits ? "while" : "if", &gate);

    const auto as_stage = [&](const std::string& name, Symbol& symbol) {
        if (!symbol.defined) {
            const BoundParameter& output = parameter_of(symbol);
            symbol.defined = true;
            return entry_.filled(instance_.prefix + name, exprs_.integer(output.type, 0), output.shape, at);
        }
        if (symbol.kind != Kind::ScalarVariable) return symbol.id;
        const graph::Node& node = exprs_[symbol.id];
        const bool is_stage = node.op == Op::Read && node.operands.empty();
        return is_stage ? node.stage() : entry_.filled(instance_.prefix + name, symbol.id, {}, at);
    };
    const auto number = static_cast<uint32_t>(entry_.loops.size());
    // Each end of the body is a run of stages with nothing between them.
    const auto add_end = [&](StageKind kind, const std::vector<StageId>& carried) {
        std::vector<StageId> ends;
        ends.reserve(changed.size());
        for (const auto& [name, symbol] : changed) ends.push_back(as_stage(name, *symbol));
        for (size_t i = 0; i < ends.size(); ++i) {
            const auto& [name, symbol] = changed[i];
            const graph::Stage& like = entry_.stages[carried.empty() ? ends[i] : carried[i]];
            const ExprList shape =
                symbol->kind == Kind::Output ? parameter_of(*symbol).shape : like.shape.value_or(ExprList());
            ends[i] = entry_.add({.kind = kind,
                                  .name = instance_.prefix + name,
                                  .type = like.type,
                                  .rank = like.rank,
                                  .location = at,
                                  .shape = shape,
                                  .bounded = true,
                                  .stands_for = like.stands_for,
                                  .source = ends[i],
                                  .loop = number,
                                  .carried = carried.empty() ? 0 : carried[i]});
            symbol->id = symbol->kind == Kind::ScalarVariable ? entry_.read(ends[i], {}, at) : ends[i];
            symbol->nest = kind == StageKind::Carried ? nest_ + 1 : nest_;
        }
        return ends;
    };
    const std::vector<StageId> carried = add_end(StageKind::Carried, {});
    loop.parent = entry_.open_loop;
    loop.first_launch = static_cast<uint32_t>(entry_.launches.size());
    entry_.loops.push_back(loop);
    {
        const Override open(entry_.open_loop, std::optional(number));
        const Override deeper(nest_, nest_ + 1);
        const InnerScope inner(scope_);
        const Override own_stages(stages_, scope_);
        const Expr goes_on = check_turn(exprs_.make({Op::Turn, Type::I32, number}));
        if (loop.is_gated && repetition.has_own_exits) gate.id = exprs_.cast(Type::I32, goes_on);
    }
    entry_.loops[number].results = add_end(StageKind::Looped, carried);
    entry_.loops[number].end_launch = static_cast<uint32_t>(entry_.launches.size());
    return number;
}

Expr Pipeline::turn(const Statement& loop, std::optional<Expr> value) {
    const InnerScope inner(scope_);
    const Override own_stages(stages_, scope_);
    const Override exits(may_exit_, true);
    for (const char* flag : {kBroke, kContinued})
        scope_->bind(flag, {.kind = Kind::ScalarVariable, .id = constant(Scalar::of_bool(false)), .nest = nest_});
    if (value)
        scope_->bind(loop.ranges[0].variable.text, {Kind::LoopVariable, loop.ranges[0].variable.location, *value});
    block(loop.body);
    return exprs_.op(Op::Not, {scope_->find(kBroke)->id});
}

bool Pipeline::only_changes_scalars(Statements body) {
    return std::ranges::all_of(body, [&](const Statement& statement) {
        if (statement.kind == Statement::Kind::Break || statement.kind == Statement::Kind::Continue) return true;
        if (!statement.value || has_reduction(*statement.value)) return false;
        if (statement.kind == Statement::Kind::If)
            return only_changes_scalars(statement.body) && only_changes_scalars(statement.otherwise);
        return statement.kind == Statement::Kind::Assign &&
               std::ranges::all_of(statement.targets, [&](const Expression& target) {
                   const Symbol* symbol = scope_->find(root_of(target).text);
                   return symbol != nullptr && (symbol->kind == Kind::ScalarVariable || symbol->kind == Kind::Tuple);
               });
    });
}

Expr Pipeline::plannable_part(Expr condition) {
    Expr planned = constant(Scalar::of_bool(true));
    std::set<Expr> seen;
    for (ExprList parts = {condition}; !parts.empty();) {
        const Expr part = parts.back();
        parts.pop_back();
        if (!seen.insert(part).second) continue;
        if (exprs_[part].op == Op::And) {
            std::ranges::copy(exprs_[part].operands, std::back_inserter(parts));
        } else if (is_plannable(entry_, part, true)) {
            planned = exprs_.op(Op::And, {planned, part});
        }
    }
    return planned;
}

/// An arm runs only if its turn has not ended.
void Pipeline::arm(Statements body) {
    const Flow flow = flow_of(body);
    for (const auto& [flag, is_set] : {std::pair(kBroke, flow.breaks), std::pair(kContinued, flow.continues)}) {
        if (is_set && may_exit_) scope_->find(flag)->id = constant(Scalar::of_bool(false));
    }
    block(body);
}

void Pipeline::branch(Expr condition, Expr planned, Statements body, Location location) {
    const auto known = exprs_.constant_of(condition);
    if (body.empty() || (known && known->bits == 0)) return;
    const InnerScope inner(scope_);
    if (known) return block(body);

    Repetition repetition{.loop = {.location = location}, .body = body};
    if (only_changes_scalars(body)) {
        const auto changed = changed_by(repetition);
        ExprList before;
        for (const auto& [name, symbol] : changed) before.push_back(symbol->id);
        {
            const Override guard(guard_, guard_and(condition));
            arm(body);
        }
        for (size_t i = 0; i < changed.size(); ++i) {
            Expr& value = changed[i].second->id;
            // As a plain condition, an exit can narrow the reads that follow it.
            const bool is_raised = before[i] == constant(Scalar::of_bool(false));
            value = is_raised ? exprs_.op(Op::And, {condition, value})
                              : exprs_.op(Op::Select, {condition, value, before[i]});
            entry_.require_shallow(value, location);
        }
        return;
    }
    if (!is_plannable(entry_, condition, true)) repetition.enters = condition;
    if (!exprs_.constant_of(planned)) repetition.loop.condition = planned;
    repetition.loop.count =
        exprs_.op(Op::Select, {planned, exprs_.integer(Type::I32, 1), exprs_.integer(Type::I32, 0)});
    repeat(repetition, [&](Expr /*turn*/) {
        arm(body);
        return condition;
    });
}

void Pipeline::if_statement(const Statement& statement) {
    const Expr written = condition(*statement.value);
    const Expr test = entry_.settle(instance_.prefix + "if", written, statement.location);
    const Expr opposite = exprs_.op(Op::Not, {test});
    branch(test, plannable_part(written), statement.body, statement.location);
    branch(opposite, plannable_part(opposite), statement.otherwise, statement.location);
}

void Pipeline::while_statement(const Statement& statement) {
    const Repetition repetition{.loop = {.count = exprs_.integer(Type::I64, kForever), .location = statement.location},
                                .enters = condition(*statement.value),
                                .body = statement.body,
                                .has_own_exits = true};
    repeat(repetition, [&](Expr /*turn*/) {
        const Expr stays = turn(statement, std::nullopt);
        return exprs_.op(Op::And, {stays, condition(*statement.value)});
    });
}

void Pipeline::for_statement(const Statement& statement) {
    const ast::Range& range = statement.ranges[0];
    require_not_hiding(range.variable);
    const auto settled = [&](Expr bound) {
        return entry_.settle(instance_.prefix + range.variable.text, bound, statement.location);
    };
    const Expr begin = settled(range_bound(value(range.begin)));
    const Expr end = settled(range_bound(value(range.end)));
    const Expr step = settled(step_of(range));
    const auto can_plan = [&](Expr bound) { return is_plannable(entry_, bound, true); };
    if (std::ranges::all_of(ExprList{begin, end, step}, can_plan)) return counted_loop(statement, begin, end, step);

    // Data give the bounds, so a variable counts.
    const auto op = [&](Op which, Expr a, Expr b) { return exprs_.op(which, {a, b}); };
    const Expr zero = exprs_.integer(Type::I32, 0);
    const Expr last = op(Op::Sub, end, exprs_.integer(Type::I32, 1));
    Symbol counter{.kind = Kind::ScalarVariable, .id = begin};
    const Repetition repetition{.loop = {.count = exprs_.integer(Type::I64, kForever), .location = statement.location},
                                .enters = op(Op::And, op(Op::Lt, begin, end), op(Op::Lt, zero, step)),
                                .body = statement.body,
                                .has_own_exits = true,
                                .counter = &counter};
    repeat(repetition, [&](Expr /*turn*/) {
        const Expr here = counter.id;
        const Expr place = range.reversed ? op(Op::Sub, last, op(Op::Sub, here, begin)) : here;
        const Expr stays = turn(statement, held_within({begin, end, step}, place));
        counter.id = op(Op::Add, here, step);
        return op(Op::And, stays, op(Op::And, op(Op::Lt, here, counter.id), op(Op::Lt, counter.id, end)));
    });
}

void Pipeline::counted_loop(const Statement& statement, Expr begin, Expr end, Expr step) {
    const ast::Range& range = statement.ranges[0];
    const auto op = [&](Op which, Expr a, Expr b) { return exprs_.op(which, {a, b}); };
    const auto wide = [&](Expr value) { return exprs_.cast(Type::I64, value); };
    const auto number = [&](int64_t value) { return exprs_.integer(Type::I32, value); };
    const Expr none = wide(number(0));
    const Expr steps =
        op(Op::Max, op(Op::CeilDiv, op(Op::Sub, wide(end), wide(begin)), wide(op(Op::Max, step, number(1)))), none);
    const Expr count = exprs_.op(Op::Select, {op(Op::Lt, number(0), step), steps, none});
    const auto check_turn = [&](Expr index) {
        return turn(statement, range.reversed ? op(Op::Sub, op(Op::Sub, end, number(1)), index)
                                              : after_steps({begin, end, step, step != number(1)}, index));
    };
    Repetition repetition{.loop = {.name = range.variable.text, .count = count, .location = statement.location},
                          .body = statement.body,
                          .has_own_exits = true};
    if (flow_of(statement.body).breaks) repetition.enters = constant(Scalar::of_bool(true));
    const size_t mistakes = context_.mistakes;
    const uint32_t plain = repeat(repetition, check_turn);
    const auto known = exprs_.constant_of(count);
    // Bounds would not see that the two loops below stay within a range that changes with outer turns.
    if (!is_plannable(entry_, count, false) || context_.is_for_gradient()) return;
    if (context_.mistakes != mistakes || plain + 1 != entry_.loops.size() ||
        (known && known->as_int() < kTurnsAtOnce) || !gains_by_unrolling(entry_.loops[plain]))
        return;

    // The loop so far takes the odd turns, and a second one all the rest.
    const Expr odd = entry_.loops[plain].count = op(Op::Rem, count, wide(number(kTurnsAtOnce)));
    repetition.loop.count = op(Op::Div, count, wide(number(kTurnsAtOnce)));
    repeat(repetition, [&](Expr index) {
        const Expr first = op(Op::Add, exprs_.cast(Type::I32, odd), op(Op::Mul, index, number(kTurnsAtOnce)));
        for (int i = 0; i < kTurnsAtOnce; ++i) check_turn(op(Op::Add, first, number(i)));
        return index;
    });
}

/// So it is for a short body that gives whole arrays new values, each element from a few others.
bool Pipeline::gains_by_unrolling(const graph::Loop& loop) const {
    constexpr size_t kMostStages = 16;
    constexpr size_t kMostOperations = 400;
    const StageId first = entry_.stages[loop.results.back()].carried + 1;
    const auto body = std::span(entry_.stages).subspan(first, loop.results[0] - first);
    size_t operations = 0;
    bool is_local = !loop.is_gated && body.size() <= kMostStages && entry_.stages.size() < kMaxStages / 2;
    bool has_update = false;
    for (const graph::Stage& stage : body) {
        if (stage.kind == StageKind::Extend) continue;
        const bool is_whole =
            stage.kind == StageKind::Update && stage.loops.empty() && stage.variables.size() == stage.rank;
        has_update = has_update || stage.shape;
        is_local = is_local && (is_whole || stage.kind == StageKind::Pure || stage.kind == StageKind::Table);
        entry_.for_each_part(stage.value, [&](const graph::Node& node) {
            ++operations;
            for (const graph::Range& range : node.op == Op::Reduce ? node.ranges() : std::vector<graph::Range>())
                is_local = is_local && exprs_.constant_of(range.begin) && exprs_.constant_of(range.end);
        });
    }
    return is_local && has_update && operations <= kMostOperations;
}

}  // namespace weft::check
