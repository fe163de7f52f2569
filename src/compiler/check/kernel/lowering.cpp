#include "compiler/check/kernel/lowering.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/kernel/flow.h"
#include "compiler/check/kernel/loop_steps.h"
#include "compiler/check/kernel/promote_private_arrays.h"
#include "compiler/check/limits.h"
#include "compiler/passes/remove_dead_code.h"
#include "compiler/syntax/fail.h"

namespace weft::check {

using ast::Expression;
using ast::Statement;
using Kind = Symbol::Kind;

void lower_kernel(Instance& instance, LaunchBuilder& launch, const std::vector<BoundArray>& arrays) {
    Lowering(instance.context, instance.scope, launch.kernel, &launch).kernel(instance.routine, arrays);
    finish_body(launch.kernel);
}

LoweredFunction lower_function(Context& context, const Symbol& function, const Types& types, Location call,
                               const std::vector<HeldArray>& held) {
    LoweredFunction lowered;
    lowered.code.label = function.routine->name.text;
    Lowering lowering(context, *function.home, lowered.code, nullptr);
    lowering.function(function, types, call, held);
    lowered.table_reads = std::move(lowering.table_reads);
    return lowered;
}

void check_function(Context& context, const Symbol& function, const Types& types) {
    EntryBuilder scratch;
    LaunchBuilder launch(scratch);
    launch.grid.fill(scratch.exprs.integer(Type::I32, 1));
    launch.kernel.group[0] = kMaxGroupThreads;  // Whatever tiles it has then fit.
    Lowering(context, *function.home, launch.kernel, &launch).function(function, types, function.location, {});
}

void finish_body(ir::Kernel& code) {
    promote_private_arrays(code);
    keep_steps_in_range(code);
    passes::remove_dead_code(code);
}

Lowering::Lowering(Context& context, Scope& scope, ir::Kernel& code, LaunchBuilder* launch)
    : Evaluator(context, scope),
      code_(code),
      builder_(code),
      launch_(launch),
      yes_(builder_.boolean(true)),
      no_(builder_.boolean(false)) {}

void Lowering::kernel(const ast::Routine& routine, const std::vector<BoundArray>& arrays) {
    const InnerScope inner(scope_);
    for (const auto& [parameter, buffer] : arrays) {
        Array array{.writable = parameter->is_written()};
        for (size_t axis = 0; axis < parameter->shape.size(); ++axis) {
            array.shape.push_back(length_of(parameter->shape[axis], (*parameter->syntax->type.shape)[axis].text));
        }
        bind_array(parameter->syntax->name, buffer, std::move(array));
    }
    const size_t mistakes = context_.mistakes;
    routine_body(routine);
    if (context_.mistakes != mistakes) fail_quietly();
    require_convergence(code_, exits_);
}

void Lowering::function(const Symbol& function, const Types& types, Location call, const std::vector<HeldArray>& held) {
    Scope own(function.home);
    declare_types(*function.routine, types, own);
    FunctionCall bound{.function = function, .types = types, .location = call};
    Ids further;
    for (const ast::Parameter& parameter : function.routine->inputs) {
        if (!parameter.type.shape) {
            for (const Type type : item_types(parameter.type, own)) bound.scalars.push_back(code_.new_value(type));
            continue;
        }
        for (const ast::Quoted& extent : *parameter.type.shape) {
            if (!is_any_extent(extent)) bound.scalars.push_back(code_.new_value(Type::I32));
        }
        const size_t number = bound.arrays.size();
        bound.arrays.push_back(take_array(parameter, element_type(parameter.type, own), number,
                                          held.empty() ? nullptr : &held[number], further));
    }
    code_.body.arguments = bound.scalars;
    code_.body.arguments.insert(code_.body.arguments.end(), further.begin(), further.end());
    const size_t mistakes = context_.mistakes;
    code_.body.yields = call_function(bound);
    if (context_.mistakes != mistakes) fail_quietly();
}

Ids Lowering::routine_body(const ast::Routine& routine) {
    const Types results = routine.result ? item_types(*routine.result, *scope_) : Types();
    const Frame outer = std::exchange(frame_, {&routine, variables_.size(), {}, scope_, results.size()});
    variables_.insert(variables_.end(), {no_, no_, no_});
    for (const Type type : results) variables_.push_back(builder_.integer(type, 0));
    block(routine.body);
    const Ids outcomes(variables_.end() - static_cast<ptrdiff_t>(results.size()), variables_.end());
    variables_.resize(frame_.first_flag);
    frame_ = outer;
    return outcomes;
}

Ids Lowering::call_function(const FunctionCall& call) {
    const ast::Routine& routine = *call.function.routine;
    const Context::Activation activation(context_, routine, call.location);
    if (routine.result && !always_returns(routine.body)) {
        fail(routine.name.location, fmt::format("'{}' can reach its end without returning a value", routine.name.text),
             "end it with 'return ...;'");
    }
    ++unfinished_;
    const InnerScope inner(scope_, *call.function.home);
    declare_types(routine, call.types, *scope_);
    const size_t outer_variables = variables_.size();
    auto scalar = call.scalars.begin();
    auto array = call.arrays.begin();
    for (const ast::Parameter& parameter : routine.inputs) {
        if (parameter.inout)
            fail(parameter.type.location, "a 'fn' only reads its arguments",
                 "a 'pipeline' or a 'kernel' can change an array");
        Symbol& symbol = scope_->declare(parameter.name.text, {Kind::View, parameter.name.location});
        if (!parameter.type.shape) {
            Value given{.id = *scalar};
            for (size_t i = 0; i < parameter.type.items.size(); ++i)
                given.items.push_back({.id = scalar[static_cast<ptrdiff_t>(i)]});
            scalar += std::max<ptrdiff_t>(std::ssize(given.items), 1);
            bind_items(parameter.name, given, *scope_,
                       [&](const ast::Name& name, const Value& item) { new_variable(name, item.id); });
            continue;
        }
        symbol.id = array++->view;
        for (const ast::Quoted& extent : *parameter.type.shape) {
            if (is_any_extent(extent)) continue;
            const Id length = *scalar++;
            if (extent.expression.kind == Expression::Kind::Name && scope_->find(extent.text) == nullptr)
                scope_->bind(extent.text, {Kind::Local, extent.expression.location, length});
        }
    }
    // Its own tiles are apart from those of an expression that calls it.
    const auto outer_tile = in_tile_ && !in_tile_->is_repeated ? std::exchange(in_tile_, std::nullopt) : in_tile_;
    Ids results = routine_body(routine);
    in_tile_ = outer_tile;
    variables_.resize(outer_variables);
    --unfinished_;
    return results;
}

Id Lowering::emit(Op op, Type type, Ids operands, Location location) {
    return builder_.emit({.op = op, .operands = std::move(operands), .location = location}, {type})[0];
}

Id Lowering::emit_fusible(Type type, Ids factors, Location location) {
    return builder_.emit({.op = Op::Mul, .immediate = kFusible, .operands = std::move(factors), .location = location},
                         {type})[0];
}

Id Lowering::named_scalar(const Symbol& symbol, const Expression& name) {
    if (symbol.kind == Kind::Local) return symbol.id;
    if (symbol.kind == Kind::Variable) return variables_[symbol.id];
    if (symbol.kind == Kind::Tile) return tile_element(symbol, name);
    const graph::Exprs& exprs = launch_->entry.exprs;
    builder_.location = name.location;
    if (const auto known = exprs.constant_of(symbol.id)) return constant(*known);
    if (exprs.reads(symbol.id)) {
        return builder_.load(launch_->scalar_buffer(symbol.id, name.text), builder_.integer(Type::Index, 0), yes_);
    }
    return builder_.leaf(Op::Parameter, launch_->parameter(symbol.id, name.text, symbol.kind == Kind::Dimension));
}

bool Lowering::may_touch_memory(const Expression& expression) {
    if (expression.kind == Expression::Kind::Index || expression.kind == Expression::Kind::Block) return true;
    if (expression.kind == Expression::Kind::Call) {
        const Builtin* builtin = builtin_of(expression);
        const bool is_user = scope_->find(expression.text) != nullptr;
        if (builtin != nullptr ? builtin->is_cooperative() : is_user) return true;
    }
    return std::ranges::any_of(expression.operands, [&](const Expression& part) { return may_touch_memory(part); });
}

Id Lowering::logical(Op op, Id left, const Expression& right) {
    if (!may_touch_memory(right)) return Evaluator::logical(op, left, right);
    return short_circuit(op, left, right.location, [&] { return condition(right); });
}

void Lowering::new_variable(const ast::Name& name, Id initial) {
    scope_->bind(name.text, {Kind::Variable, name.location, static_cast<uint32_t>(variables_.size())});
    variables_.push_back(initial);
}

/// Goes on after a mistake in a statement of the routine being checked, unless that has left the code half written.
void Lowering::recover_from_mistakes(const Statement& statement) {
    const int unfinished = unfinished_;
    if (!context_.is_outermost(*frame_.routine)) return simple_statement(statement);
    if (context_.attempt([&] { simple_statement(statement); })) return;
    if (unfinished_ != unfinished || in_tile_) fail_quietly();
    mark_broken(statement, *scope_, *scope_);
}

void Lowering::simple_statement(const Statement& statement) {
    switch (statement.kind) {
        case Statement::Kind::Const:
            scope_->bind(statement.targets[0].text, context_.constant(statement, *scope_));
            return;
        case Statement::Kind::Shared: return shared_array(statement);
        case Statement::Kind::Assign: return assignment(statement);
        case Statement::Kind::Call: return call_statement(*statement.value);
        default: return declaration(statement);
    }
}

void Lowering::declaration(const Statement& statement) {
    for (const Expression& target : statement.targets) {
        if (target.kind != Expression::Kind::Name) fail(target.location, "expected a name here");
    }
    if (statement.targets.size() == 1 && statement.type && statement.type->shape) return private_array(statement);
    if (statement.targets.size() == 1 && statement.value && mentions_tiles(*statement.value) && !in_tile_)
        return tile_declaration(statement);
    const Values values = share_out(declared_value(statement), statement.targets.size(), statement.location);
    for (size_t i = 0; i < values.size(); ++i) {
        const Expression& target = statement.targets[i];
        bind_items({target.text, target.location}, values[i], *scope_, [&](const ast::Name& name, const Value& item) {
            if (statement.kind == Statement::Kind::Var) return new_variable(name, typed(item));
            scope_->bind(name.text, {Kind::Local, name.location, typed(item)});
        });
    }
}

void Lowering::assignment(const Statement& statement) {
    if (!statement.ranges.empty()) {
        fail(statement.ranges[0].variable.location, "only an update in a pipeline has its ranges after it",
             "write 'for i in a..b { ... }'");
    }
    const std::vector<Expression> targets = scalar_targets(statement);
    if (targets.size() == 1) return assign(statement, targets[0], [&] { return value(*statement.value); });
    const Values values = assigned_scalars(statement, targets.size());
    for (size_t i = 0; i < targets.size(); ++i) assign(statement, targets[i], [&] { return values[i]; });
}

void Lowering::assign(const Statement& statement, const Expression& target, FunctionRef<Value()> given) {
    const auto new_value = [&](FunctionRef<Id()> old, Type type, const std::string& what) {
        const Value operand = given();
        if (!statement.compound) return convert(operand, type, what);
        return convert(binary(*statement.compound, {target.location, old()}, operand), type, what);
    };
    if (target.kind == Expression::Kind::Index) {
        const Element at = element(target, true);
        const auto old = [&] {
            builder_.location = target.location;
            return builder_.load(at.buffer, at.offset, at.guard);
        };
        const Id stored = new_value(old, code_.buffers[at.buffer].type,
                                    fmt::format("an element of '{}'", code_.buffers[at.buffer].name));
        builder_.location = target.location;
        return builder_.store(at.buffer, at.offset, at.guard, stored);
    }
    if (target.kind != Expression::Kind::Name) fail(target.location, "this cannot be assigned to");
    const Symbol& symbol = symbol_named(target.text, target.location);
    if (symbol.kind == Kind::Tile && named_tiles_[symbol.id].is_variable)
        return tile_assignment(statement, named_tiles_[symbol.id].tile);
    if (symbol.kind != Kind::Variable) {
        fail(target.location, fmt::format("cannot assign to '{}', which is {}", target.text, symbol.description()),
             symbol.is_array() ? "assign to one element at a time" : "only a 'var' can change");
    }
    const Id old = variables_[symbol.id];
    const Id result = new_value([&] { return old; }, type_of(old), fmt::format("'{}'", target.text));
    variables_[symbol.id] = result;
}

void Lowering::call_statement(const Expression& expression) {
    call(expression);
    const Builtin* builtin = builtin_of(expression);
    const bool is_cast = builtin == nullptr && scope_->find(expression.text) == nullptr;
    if (is_cast || (builtin != nullptr && builtin->kind != Builtin::Kind::Cooperative &&
                    builtin->kind != Builtin::Kind::TileStore)) {
        fail(expression.location, "this call has no effect", "name its result with 'let'");
    }
}

}  // namespace weft::check
