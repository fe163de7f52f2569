#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/kernel/flow.h"
#include "compiler/check/kernel/loop_steps.h"
#include "compiler/check/kernel/lowering.h"
#include "compiler/syntax/fail.h"

namespace weft::check {

using ast::Statement;
using Kind = Statement::Kind;

Ids Lowering::gather(const std::vector<size_t>& which) const {
    Ids values;
    for (const size_t variable : which) values.push_back(variables_[variable]);
    return values;
}

void Lowering::scatter(const std::vector<size_t>& which, const Ids& values) {
    for (size_t i = 0; i < which.size(); ++i) variables_[which[i]] = values[i];
}

/// Leaves the variables as they were. Dropping the result checks code that cannot run.
Lowering::Arm Lowering::arm(FunctionRef<void()> body) {
    Ids before = variables_;
    builder_.open({});
    ++unfinished_;
    body();
    --unfinished_;
    variables_.resize(before.size());
    return {builder_.close({}), std::exchange(variables_, std::move(before))};
}

void Lowering::branch(Id condition, Location location, FunctionRef<void()> then, FunctionRef<void()> otherwise) {
    const auto known = builder_.constant_of(condition);
    if (!known) {
        Arm first = arm(then);
        Arm second = arm(otherwise);
        join(condition, location, first, second);
    } else if (known->bits != 0) {
        // `otherwise` may declare names in the enclosing scope, so it runs second here too.
        Ids before = variables_;
        then();
        std::swap(before, variables_);
        arm(otherwise);
        variables_ = std::move(before);
    } else {
        arm(then);
        otherwise();
    }
}

/// A select of values that are constants or were defined before the branch.
Id Lowering::choose(Id condition, Id then, Id otherwise) {
    const auto outside = [&](Id id) {
        const auto known = builder_.constant_of(id);
        return known ? constant(*known) : id;
    };
    if (then == yes_) return builder_.op(Op::Or, {condition, outside(otherwise)});
    if (otherwise == no_) return builder_.op(Op::And, {condition, outside(then)});
    if (then == no_ && otherwise == yes_) return builder_.op(Op::Not, {condition});
    return builder_.select(condition, outside(then), outside(otherwise));
}

void Lowering::join(Id condition, Location location, Arm& then, Arm& otherwise) {
    const auto is_outside = [&](const Arm& from, size_t variable) {
        return from.variables[variable] == variables_[variable] || builder_.constant_of(from.variables[variable]);
    };
    builder_.location = location;
    std::vector<size_t> yielded;
    for (size_t variable = 0; variable < variables_.size(); ++variable) {
        const Id first = then.variables[variable];
        const Id second = otherwise.variables[variable];
        if (first == variables_[variable] && second == first) continue;
        if (is_outside(then, variable) && is_outside(otherwise, variable)) {
            variables_[variable] = choose(condition, first, second);
            continue;
        }
        yielded.push_back(variable);
        then.region.yields.push_back(first);
        otherwise.region.yields.push_back(second);
    }
    const std::vector<Type> types = builder_.types_of(then.region.yields);
    ir::Instruction instruction{.op = Op::If, .operands = {condition}};
    instruction.regions.push_back(std::move(then.region));
    instruction.regions.push_back(std::move(otherwise.region));
    scatter(yielded, builder_.emit(std::move(instruction), types));
}

Id Lowering::short_circuit(Op op, Id left, Location location, FunctionRef<Id()> right) {
    const size_t result = variables_.size();
    variables_.push_back(op == Op::And ? no_ : yes_);
    const auto evaluate = [&] {
        const Id outcome = right();
        variables_[result] = outcome;
    };
    const auto skip = [] {};
    if (op == Op::And) {
        branch(left, location, evaluate, skip);
    } else {
        branch(left, location, skip, evaluate);
    }
    const Id outcome = variables_[result];
    variables_.resize(result);
    return outcome;
}

void Lowering::unless_skipping(Location location, size_t first_exit, FunctionRef<void()> body) {
    if (flag(Skipping) == no_) return body();
    const Id skipping = flag(Skipping);
    exits_.blame(skipping, first_exit);
    const auto go_on = [&] {
        for (const Flag which : {Skipping, Leaving, Returned}) flag(which) = no_;
        body();
    };
    branch(skipping, location, [] {}, go_on);
}

void Lowering::block(const ast::Block& statements) {
    const InnerScope inner(scope_);
    const size_t outer_variables = variables_.size();
    sequence(statements);
    variables_.resize(outer_variables);
}

void Lowering::sequence(std::span<const Statement> statements) {
    for (size_t i = 0; i < statements.size(); ++i) {
        const Statement& next = statements[i];
        const auto rest = statements.subspan(i + 1);
        const Context::Step step(context_, next.location);
        const size_t first_exit = exits_.count();
        builder_.location = next.location;
        // The rest of the block is the `else` of a guard such as `if done { return; }`.
        if (next.kind == Kind::If && next.otherwise.empty() && always_exits(next.body)) return if_statement(next, rest);
        statement(next);
        if (flag(Skipping) != no_ && !rest.empty()) {
            return unless_skipping(next.location, first_exit, [&] { sequence(rest); });
        }
    }
}

void Lowering::statement(const Statement& statement) {
    switch (statement.kind) {
        case Kind::If: return if_statement(statement, {});
        case Kind::For:
        case Kind::While: return loop(statement);
        case Kind::ConstFor: return unrolled_loop(statement);
        case Kind::Break:
        case Kind::Continue:
        case Kind::Return: return exit(statement);
        case Kind::Nested: return block(statement.body);
        default: return recover_from_mistakes(statement);
    }
}

void Lowering::if_statement(const Statement& statement, std::span<const Statement> rest) {
    const Id test = condition(*statement.value);
    const auto exits = [](const Flow& flow) { return flow.breaks || flow.continues || flow.returns; };
    if (exits(flow_of(statement.body)) || exits(flow_of(statement.otherwise))) exits_.add(test, statement.location);
    const auto otherwise = [&] {
        block(statement.otherwise);
        sequence(rest);
    };
    // The other arm may be meant for other types.
    if (const auto known = builder_.constant_of(test)) return known->bits != 0 ? block(statement.body) : otherwise();
    branch(test, statement.location, [&] { block(statement.body); }, otherwise);
}

void Lowering::exit(const Statement& statement) {
    if (statement.kind == Kind::Return) {
        const ast::Routine& routine = *frame_.routine;
        if (statement.value.has_value() != routine.result.has_value()) {
            fail(statement.location,
                 fmt::format("'{}' returns {}", routine.name.text,
                             !routine.result       ? "nothing"
                             : frame_.outcomes > 1 ? "a tuple"
                                                   : name_of(element_type(*routine.result, *frame_.types))),
                 routine.kind == ast::Routine::Kind::Kernel ? "a kernel stores its results in its outputs"
                                                            : "a 'fn' declares its result with '-> type'");
        }
        if (routine.result) {
            const Value outcome = conform(any_value(*statement.value), *routine.result, *frame_.types,
                                          fmt::format("the result of '{}'", routine.name.text));
            for (size_t i = 0; i < frame_.outcomes; ++i)
                variables_[frame_.first_flag + Outcome + i] = outcome.is_tuple() ? outcome.items[i].id : outcome.id;
        }
        flag(Returned) = yes_;
    } else if (frame_.loop.value_or(Kind::ConstFor) == Kind::ConstFor) {
        fail(statement.location,
             fmt::format("'{}' must be inside a 'for' or a 'while'",
                         statement.kind == Kind::Break ? "break" : "continue"),
             frame_.loop ? "a 'const for' is unrolled, and cannot be left early" : "");
    }
    flag(Skipping) = yes_;
    if (statement.kind != Kind::Continue) flag(Leaving) = yes_;
}

void Lowering::unrolled_loop(const Statement& statement) {
    const auto outer = std::exchange(frame_.loop, statement.kind);
    const size_t first_exit = exits_.count();
    context_.unroll(statement.ranges[0], scope_,
                    [&] { unless_skipping(statement.location, first_exit, [&] { block(statement.body); }); });
    frame_.loop = outer;
}

void Lowering::loop(const Statement& statement) {
    const Flow flow = flow_of(statement.body);
    std::vector<size_t> carried;
    for (const std::string& root : flow.assigned) {
        for (const auto& [name, symbol] : symbols_under(root)) {
            if (symbol->kind == Symbol::Kind::Variable) carried.push_back(symbol->id);
            if (symbol->kind != Symbol::Kind::Tile) continue;
            const auto& [tile, is_variable] = named_tiles_[symbol->id];
            if (is_variable) carried.insert(carried.end(), tile.slots.begin(), tile.slots.end());
        }
    }
    if (flow.breaks || flow.returns) carried.push_back(frame_.first_flag + Leaving);
    for (size_t i = 0; flow.returns && i <= frame_.outcomes; ++i) carried.push_back(frame_.first_flag + Returned + i);

    if (statement.kind == Kind::For) {
        counted_loop(statement, carried, flow.breaks || flow.returns);
    } else {
        tested_loop(statement, carried, [&] { return condition(*statement.value); }, [&] { turn(statement); });
    }
    flag(Skipping) = flag(Returned);
    flag(Leaving) = flag(Returned);
}

void Lowering::turn(const Statement& loop) {
    const auto outer = std::exchange(frame_.loop, loop.kind);
    for (const Flag which : {Leaving, Returned}) flag(which) = no_;
    block(loop.body);
    flag(Skipping) = no_;
    frame_.loop = outer;
}

void Lowering::tested_loop(const Statement& statement, const std::vector<size_t>& carried, FunctionRef<Id()> test,
                           FunctionRef<void()> body) {
    const size_t first_exit = exits_.count();
    Id goes_on = 0;
    const auto test_region = [&](const Ids& values) {
        scatter(carried, values);
        const Id staying = builder_.op(Op::Not, {flag(Leaving)});
        const bool is_plain = statement.kind == Kind::For || !may_touch_memory(*statement.value);
        goes_on = is_plain ? builder_.op(Op::And, {staying, test()})
                           : short_circuit(Op::And, staying, statement.location, test);
        return goes_on;
    };
    const auto body_region = [&](const Ids& values) {
        scatter(carried, values);
        body();
        return gather(carried);
    };
    builder_.location = statement.location;
    scatter(carried, builder_.while_loop(gather(carried), test_region, body_region));
    exits_.blame(goes_on, first_exit);
}

void Lowering::counted_loop(const Statement& statement, const std::vector<size_t>& carried, bool leaves) {
    const ast::Range& range = statement.ranges[0];
    const Id begin = range_bound(value(range.begin));
    Id end = range_bound(value(range.end));
    Id step = builder_.i32(1);
    if (range.step) {
        const Value written = value(*range.step);
        const Id given = range_bound(written);
        if (written.number && written.number->integer <= 0) {
            fail(written.location, "a step must be positive", "'rev(a..b)' runs backwards");
        }
        end = builder_.select(builder_.op(Op::Le, {step, given}), end, begin);
        step = builder_.op(Op::Max, {given, step});
    }
    const auto turn_at = [&](Id i) {
        const InnerScope inner(scope_);
        if (range.reversed)
            i = builder_.op(Op::Sub, {builder_.op(Op::Add, {begin, end}), builder_.op(Op::Add, {i, step})});
        scope_->bind(range.variable.text, {Symbol::Kind::Local, range.variable.location, i});
        turn(statement);
    };
    builder_.location = statement.location;
    if (leaves) {
        const size_t counter = variables_.size();
        variables_.push_back(begin);
        std::vector<size_t> with_counter = carried;
        with_counter.push_back(counter);
        const auto body = [&] {
            turn_at(variables_[counter]);
            variables_[counter] = next_counter(builder_, variables_[counter], end, step);
        };
        tested_loop(statement, with_counter, [&] { return builder_.op(Op::Lt, {variables_[counter], end}); }, body);
        variables_.pop_back();
        return;
    }
    bool checked = false;
    scatter(carried, builder_.for_loop(begin, end, step, gather(carried), [&](Id i, const Ids& values) {
        checked = true;
        scatter(carried, values);
        turn_at(i);
        return gather(carried);
    }));
    if (!checked) arm([&] { turn_at(begin); });
}

}  // namespace weft::check
