#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/pipeline.h"
#include "compiler/graph/running_total.h"
#include "compiler/syntax/axis_packs.h"
#include "compiler/syntax/fail.h"

namespace weft::check {

using ast::Expression;
using ast::Statement;
using Kind = Symbol::Kind;

namespace {

/// Stands in for a call by a launch of nothing, which takes and leaves the same arrays.
void leave_unexpanded(Instance& callee, Location call) {
    EntryBuilder& entry = callee.entry;
    graph::Launch launch{.location = call};
    launch.grid.fill(entry.exprs.integer(Type::I32, 0));
    for (const BoundParameter& parameter : callee.parameters) {
        Symbol& symbol = *parameter.symbol;
        if (parameter.role == graph::Role::Output)
            symbol.id = entry.filled(parameter.syntax->name.text, entry.exprs.integer(parameter.type, 0),
                                     parameter.shape, call);
        if (parameter.role != graph::Role::Scalar) {
            launch.bindings.push_back({symbol.id});
        } else if (entry.exprs[symbol.id].op == Op::Read) {
            launch.bindings.push_back({entry.exprs[symbol.id].stage()});
        }
    }
    for (const BoundParameter& parameter : callee.parameters) {
        if (!parameter.is_written()) continue;
        parameter.symbol->id = entry.add({.kind = graph::StageKind::Launched,
                                          .name = callee.prefix + parameter.syntax->name.text,
                                          .type = parameter.type,
                                          .rank = static_cast<uint32_t>(parameter.shape.size()),
                                          .location = call,
                                          .shape = parameter.shape,
                                          .bounded = true,
                                          .source = parameter.symbol->id,
                                          .launch = static_cast<uint32_t>(entry.launches.size())});
    }
    entry.launches.push_back(std::move(launch));
}

}  // namespace

const Symbol* Pipeline::called_entry(const Expression& expression) {
    if (expression.kind != Expression::Kind::Call || !expression.ranges.empty()) return nullptr;
    const Symbol* symbol = scope_->find(expression.text);
    if (symbol == nullptr || symbol->kind != Kind::Entry) return nullptr;
    return context_.is_innermost(*symbol->routine) && find_builtin(expression.text) != nullptr ? nullptr : symbol;
}

Argument Pipeline::array_for(const Expression& expression, Array given, const ast::Parameter& parameter, Type type,
                             const std::string& callee, std::vector<Symbol*>& changed) {
    const Location at = expression.location;
    const std::string what = fmt::format("'{}' of '{}'", parameter.name.text, callee);
    if (const auto narrow = entry_.stages[given.stage].stands_for;
        narrow && (type == narrow || type == type_of_sum(*narrow)))
        given.stage =
            entry_.add(graph::converted(entry_, given.stage, type, instance_.prefix + given.name + ".passed"));
    const graph::Stage& stage = entry_.stages[given.stage];
    if (stage.type != type || stage.rank != parameter.type.shape->size()) {
        fail(at,
             fmt::format("{} is {}, but '{}' is {}", what, describe_array(type, parameter.type.shape->size()),
                         given.name, describe_array(stage.type, stage.rank)),
             "pass a stage that converts it");
    }
    if (!parameter.inout) return {given.stage, at};

    const Kind kind = given.symbol != nullptr ? given.symbol->kind : Kind::Constant;
    const bool is_parameter = kind == Kind::InOut || kind == Kind::Output;
    if (is_parameter ? !symbol_name(expression) : kind != Kind::Stage && kind != Kind::NamedArray) {
        fail(at, fmt::format("{} is 'inout', so its argument must be an array that can change", what),
             "pass a stage, or a whole output or 'inout' array");
    }
    if (std::ranges::count(changed, given.symbol) != 0) {
        fail(at, fmt::format("'{}' is passed as 'inout' twice", given.name), "pass a copy as one of them");
    }
    require_changeable(*given.symbol, given.name, at);
    changed.push_back(given.symbol);
    return {given.stage, at};
}

std::vector<StageId> Pipeline::call_entry(const Expression& call, size_t wanted) {
    const Context::Step step(context_, call.location);
    Symbol declaration = *called_entry(call);
    const ast::Routine& routine = *declaration.routine;
    require_arguments(call, routine.inputs.size(), parameter_names(routine));
    if (const size_t count = routine.outputs.size(); count != wanted) {
        std::string names;
        for (const ast::Parameter& output : routine.outputs) names += (names.empty() ? "" : ", ") + output.name.text;
        fail(call.location,
             fmt::format("'{}' has {} output{}, but this takes {}", call.text, count, count == 1 ? "" : "s", wanted),
             fmt::format("write '{}{}(...);'", count == 0 ? "" : fmt::format("let ({}) = ", names), call.text));
    }
    // Arrays and typed scalars decide the type parameters, and untyped scalars only what is left.
    const size_t count = routine.inputs.size();
    std::vector<Array> arrays(count);
    Values scalars(count);
    TypeBinder binder(routine);
    std::optional<size_t> pack_axes;
    for (size_t i = 0; i < count; ++i) {
        const ast::TypeName& type = routine.inputs[i].type;
        if (type.shape) {
            arrays[i] = bounded_array(call.operands[i]);
            const graph::Stage& stage = entry_.stages[arrays[i].stage];
            binder.offer(type, stage.type);
            if (const auto others = syntax::axes_beside_pack(type); others && !pack_axes)
                pack_axes = std::max<size_t>(stage.rank, *others) - *others;
        } else {
            scalars[i] = value(call.operands[i]);
            if (scalars[i].is_typed()) binder.offer(type, likely_type(scalars[i]));
        }
    }
    for (size_t i = 0; i < count; ++i) {
        if (!routine.inputs[i].type.shape) binder.offer(routine.inputs[i].type, likely_type(scalars[i]));
    }
    if (pack_axes) declaration = context_.with_pack(declaration, *pack_axes);
    const auto callee = std::make_unique<Instance>(context_, entry_, declaration, binder.finish(call.location));
    std::vector<Argument> arguments;
    std::vector<Symbol*> changed;
    for (size_t i = 0; i < count; ++i) {
        const ast::Parameter& parameter = declaration.routine->inputs[i];
        const Type type = element_type(parameter.type, callee->scope);
        const Location at = call.operands[i].location;
        if (parameter.type.shape) {
            arguments.push_back(array_for(call.operands[i], arrays[i], parameter, type, call.text, changed));
            continue;
        }
        const Expr scalar = convert(scalars[i], type, fmt::format("'{}' of '{}'", parameter.name.text, call.text));
        arguments.push_back(
            {entry_.settle(fmt::format("{}{}.{}", instance_.prefix, call.text, parameter.name.text), scalar, at), at});
    }
    const Symbol* backward = declaration.home->find(routine.name.text + kBackwardSuffix);
    const bool has_backward = backward != nullptr && backward->kind == Kind::Entry;
    try {
        callee->bind_signature(arguments, call.location);
        const bool is_whole =
            context_.is_for_gradient() && has_backward && routine.kind == ast::Routine::Kind::Pipeline;
        is_whole ? leave_unexpanded(*callee, call.location) : callee->expand(call.location);
    } catch (Error& error) {
        if (!error.message.empty() &&
            (error.location.file != call.location.file || error.location.line != call.location.line)) {
            error.remedy +=
                fmt::format("{}reached from the call at {}",
                            error.remedy.empty() ? "" : "\n  note: ", context_.sources.where(call.location));
        }
        throw;
    }
    if (context_.kernel_calls && (has_backward || routine.kind == ast::Routine::Kind::Kernel)) {
        KernelCall noted{routine.name.text, routine.name.location, call.location, has_backward};
        for (size_t i = 0; i < callee->parameters.size(); ++i) {
            const BoundParameter& parameter = callee->parameters[i];
            noted.arguments.push_back({parameter.role, i < count ? arguments[i].id : 0, parameter.symbol->id});
        }
        (*context_.kernel_calls)[entry_.name][static_cast<uint32_t>(entry_.launches.size() - 1)] = std::move(noted);
    }
    std::vector<StageId> results;
    auto next_changed = changed.begin();
    for (const BoundParameter& parameter : callee->parameters) {
        if (parameter.role == graph::Role::InOut) (*next_changed++)->id = parameter.symbol->id;
        if (parameter.role == graph::Role::Output) results.push_back(parameter.symbol->id);
    }
    return results;
}

bool Pipeline::is_whole_assignment(const Statement& statement) {
    const Expression& source = *statement.value;
    if (statement.compound || !statement.ranges.empty() || statement.targets[0].kind != Expression::Kind::Name)
        return false;
    return called_entry(source) != nullptr ||
           is_array(source.kind == Expression::Kind::Tuple ? source.operands[0] : source);
}

void Pipeline::assign_arrays(const Statement& statement) {
    const Expression& source = *statement.value;
    std::vector<StageId> results;
    if (called_entry(source) != nullptr) {
        results = call_entry(source, statement.targets.size());
    } else {
        for (const Expression& item :
             source.kind == Expression::Kind::Tuple ? std::span(source.operands) : std::span(&source, 1))
            results.push_back(array(item).stage);
        if (results.size() != statement.targets.size())
            fail(statement.location,
                 fmt::format("this statement has {} targets, but {} arrays", statement.targets.size(), results.size()));
    }
    for (size_t i = 0; i < results.size(); ++i) {
        const Expression& target = statement.targets[i];
        Symbol* symbol = target.kind == Expression::Kind::Name ? find(target.text, target.location) : nullptr;
        const bool is_parameter = symbol != nullptr && (symbol->kind == Kind::Output || symbol->kind == Kind::InOut);
        if (!is_parameter && (symbol == nullptr || symbol->kind != Kind::Stage || !entry_.stages[symbol->id].shape)) {
            fail(target.location, "only an output, an 'inout' array or a 'var' can be assigned a whole array",
                 "name the result with 'let'");
        }
        const Type type = is_parameter ? parameter_of(*symbol).type : entry_.stages[symbol->id].type;
        const ExprList shape = is_parameter ? parameter_of(*symbol).shape : *entry_.stages[symbol->id].shape;
        const std::string name = instance_.prefix + target.text;
        if (entry_.stages[results[i]].stands_for == type)
            results[i] = entry_.add(graph::converted(entry_, results[i], type, name));
        const graph::Stage result = entry_.stages[results[i]];
        if (result.type != type || result.rank != shape.size()) {
            fail(target.location,
                 fmt::format("'{}' is {}, but the result is {}", target.text, describe_array(type, shape.size()),
                             describe_array(result.type, result.rank)),
                 "name the result with 'let', and convert it in a stage");
        }
        const bool is_shaped = has_shape(result) && result.shape;
        for (size_t axis = 0; is_shaped && axis < shape.size(); ++axis) {
            const std::string giver =
                source.kind == Expression::Kind::Call ? fmt::format("'{}'", source.text) : "the array";
            entry_.require_equal(shape[axis], (*result.shape)[axis],
                                 fmt::format("axis {} of '{}' is {{0}}, but {} gives {{1}}", axis, target.text, giver),
                                 target.location);
        }
        // A stage of its own keeps the target apart from any other name for the array.
        const bool is_new_output = !symbol->defined && called_entry(source) != nullptr;
        symbol->id = is_new_output ? results[i] : entry_.cut(name, results[i], shape, target.location);
        symbol->defined = true;
    }
}

}  // namespace weft::check
