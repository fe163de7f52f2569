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

LoweredFunction lower_function(Context& context, const Symbol& function, Location call) {
    LoweredFunction lowered;
    lowered.code.label = function.routine->name.text;
    Lowering lowering(context, *function.home, lowered.code, nullptr);
    lowering.function(function, call);
    lowered.table_reads = std::move(lowering.table_reads);
    return lowered;
}

void check_function(Context& context, const Symbol& function) {
    EntryBuilder scratch;
    LaunchBuilder launch(scratch);
    launch.grid.fill(scratch.exprs.integer(Type::I32, 1));
    launch.kernel.group[0] = kMaxGroupThreads;  // Whatever tiles it has then fit.
    Lowering(context, *function.home, launch.kernel, &launch).function(function, function.location);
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
    routine_body(routine);
    require_convergence(code_, exits_);
}

void Lowering::function(const Symbol& function, Location call) {
    for (const ast::Parameter& parameter : function.routine->inputs) {
        code_.body.arguments.push_back(code_.new_value(parameter.type.element));
    }
    if (const auto result = call_function(function, code_.body.arguments, call)) code_.body.yields = {*result};
}

std::optional<Id> Lowering::routine_body(const ast::Routine& routine) {
    const Frame outer = std::exchange(frame_, {&routine, variables_.size()});
    variables_.insert(variables_.end(), {no_, no_, no_, routine.result ? builder_.integer(*routine.result, 0) : no_});
    block(routine.body);
    const Id outcome = flag(Outcome);
    variables_.resize(frame_.first_flag);
    frame_ = outer;
    return routine.result ? std::optional(outcome) : std::nullopt;
}

std::optional<Id> Lowering::call_function(const Symbol& function, const Ids& arguments, Location location) {
    const ast::Routine& routine = *function.routine;
    const Context::Activation activation(context_, routine, location);
    if (routine.result && !always_returns(routine.body)) {
        fail(routine.name.location, fmt::format("'{}' can reach its end without returning a value", routine.name.text),
             "end it with 'return ...;'");
    }
    const InnerScope inner(scope_, *function.home);
    const size_t outer_variables = variables_.size();
    for (size_t i = 0; i < arguments.size(); ++i) {
        const ast::Parameter& parameter = routine.inputs[i];
        if (parameter.inout || parameter.type.shape) {
            fail(parameter.type.location, "a 'fn' takes scalars, by value", "a 'pipeline' or a 'kernel' takes arrays");
        }
        scope_->declare(parameter.name.text, {Kind::Variable, parameter.name.location});
        new_variable(parameter.name, arguments[i]);
    }
    // Its own tiles are apart from those of an expression that calls it.
    const auto outer_tile = in_tile_ && !in_tile_->is_repeated ? std::exchange(in_tile_, std::nullopt) : in_tile_;
    const auto result = routine_body(routine);
    in_tile_ = outer_tile;
    variables_.resize(outer_variables);
    return result;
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
    if (expression.kind == Expression::Kind::Index) return true;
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

void Lowering::simple_statement(const Statement& statement) {
    if (statement.targets.size() > 1) {
        fail(statement.location, "only a pipeline can take several results at once", "use a statement for each name");
    }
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
    const Expression& target = statement.targets[0];
    if (target.kind != Expression::Kind::Name) fail(target.location, "expected a name here");
    if (statement.type && statement.type->shape) return private_array(statement);
    if (statement.value && mentions_tiles(*statement.value)) return tile_declaration(statement);
    Id initial = 0;
    if (!statement.type) {
        initial = typed(value(*statement.value));
    } else if (statement.value) {
        initial = value_as(*statement.value, statement.type->element, fmt::format("'{}'", target.text));
    } else {
        initial = builder_.integer(statement.type->element, 0);
    }
    if (statement.kind == Statement::Kind::Var) return new_variable({target.text, target.location}, initial);
    scope_->bind(target.text, {Kind::Local, target.location, initial});
}

void Lowering::assignment(const Statement& statement) {
    const Expression& target = statement.targets[0];
    if (!statement.ranges.empty()) {
        fail(statement.ranges[0].variable.location, "only an update in a pipeline has its ranges after it",
             "write 'for i in a..b { ... }'");
    }
    const auto new_value = [&](FunctionRef<Id()> old, Type type, const std::string& what) {
        const Value operand = value(*statement.value);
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
