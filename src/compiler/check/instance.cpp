#include "compiler/check/instance.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/kernel/launch.h"
#include "compiler/check/pipeline.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using graph::Role;
using Kind = Symbol::Kind;

void declare_parameter(Instance& instance, const ast::Parameter& syntax, bool is_output) {
    const ast::Name& name = syntax.name;
    const Type type = element_type(syntax.type, instance.scope);
    if (!syntax.type.shape && (is_output || syntax.inout)) {
        fail(syntax.type.location, fmt::format("'{}' is written, so it must be an array", name.text),
             fmt::format("'{}[]' holds one element", name_of(type)));
    }
    if (is_output && syntax.inout) fail(name.location, "an 'inout' array belongs among the inputs, before '->'");
    if (syntax.whole && (!is_output || instance.routine.kind != ast::Routine::Kind::Kernel))
        fail(name.location, "only a kernel's output can be 'whole'");
    constexpr Kind kKinds[] = {Kind::Parameter, Kind::Input, Kind::Output, Kind::InOut};
    Role role = syntax.type.shape ? Role::Input : Role::Scalar;
    if (is_output || syntax.inout) role = is_output ? Role::Output : Role::InOut;
    const Symbol symbol{.kind = kKinds[static_cast<int>(role)], .location = name.location, .defined = !is_output};
    instance.parameters.push_back({&syntax, role, {}, &instance.scope.declare(name.text, symbol), type});
}

void declare_parameters(Instance& instance) {
    for (const ast::Parameter& syntax : instance.routine.inputs) declare_parameter(instance, syntax, false);
    for (const ast::Parameter& syntax : instance.routine.outputs) declare_parameter(instance, syntax, true);
}

/// `extent_of` gives the value of the dimension that an axis of an input binds.
void declare_dimensions(Instance& instance, FunctionRef<Expr(const graph::Dimension&)> extent_of) {
    for (uint32_t number = 0; number < instance.routine.inputs.size(); ++number) {
        const auto& shape = instance.routine.inputs[number].type.shape;
        for (uint32_t axis = 0; shape && axis < shape->size(); ++axis) {
            const ast::Expression& extent = (*shape)[axis].expression;
            if (extent.kind != ast::Expression::Kind::Name) continue;
            const Symbol* known = instance.scope.find(extent.text);
            if (known != nullptr && known->routine == nullptr) continue;
            if (extent.text == "_")
                fail(extent.location, "only a 'fn' takes '_' as an extent", "give the dimension a name");
            instance.scope.bind(extent.text,
                                {Kind::Dimension, extent.location, extent_of({extent.text, number, axis})});
        }
    }
}

Expr extent_value(Instance& instance, const ast::Quoted& extent) {
    const ast::Expression& expression = extent.expression;
    if (expression.kind == ast::Expression::Kind::Name && instance.scope.find(expression.text) == nullptr) {
        const std::string_view closest = closest_name(expression.text, instance.scope.visible_names());
        fail(expression.location, fmt::format("'{}' is not defined: only an input binds a dimension", expression.text),
             closest.empty() ? fmt::format("add a parameter '{}: i32'", expression.text)
                             : fmt::format("did you mean '{}'?", closest));
    }
    return signature_integer(instance.context, instance.entry, instance.scope, expression, "an extent");
}

void collect_names(const ast::Expression& expression, std::vector<std::string>& names) {
    if (expression.kind == ast::Expression::Kind::Name && std::ranges::count(names, expression.text) == 0) {
        names.push_back(expression.text);
    }
    for (const ast::Expression& operand : expression.operands) collect_names(operand, names);
}

void require_conditions(Instance& instance, std::optional<Location> call) {
    EntryBuilder& entry = instance.entry;
    for (const ast::Quoted& condition : instance.routine.conditions) {
        const Expr holds = signature_condition(instance.context, entry, instance.scope, condition.expression);
        std::string message = fmt::format("'{}' needs '{}'", instance.routine.name.text, condition.text);
        std::vector<std::string> names;
        collect_names(condition.expression, names);
        ExprList values;
        for (const std::string& name : names) {
            const Symbol* symbol = instance.scope.find_here(name);
            if (symbol == nullptr || !symbol->is_graph_scalar() || is_float(entry.exprs.type_of(symbol->id))) continue;
            if (entry.exprs.reads(symbol->id)) continue;
            message += fmt::format("{} {} is {{{}}}", values.empty() ? ", but" : " and", name, values.size());
            values.push_back(symbol->id);
        }
        entry.require(holds, message, values, call.value_or(condition.expression.location));
    }
}

graph::Parameter entry_parameter(Instance& instance, BoundParameter& bound) {
    const ast::Parameter& syntax = *bound.syntax;
    graph::Parameter parameter{syntax.name.text, bound.role, bound.type, {}, syntax.name.location};
    if (!syntax.type.shape) return parameter;
    for (const ast::Quoted& extent : *syntax.type.shape) {
        const Expr value = extent_value(instance, extent);
        if (instance.entry.exprs.constant_of(value)) {
            instance.entry.require_extent(value, fmt::format("this extent of '{}'", syntax.name.text),
                                          extent.expression.location);
        }
        parameter.shape.push_back({value, extent.text});
        bound.shape.push_back(instance.entry.exprs.cast(Type::I32, value));
    }
    return parameter;
}

}  // namespace

void Instance::declare_signature() {
    declare_parameters(*this);
    for (uint32_t number = 0; number < parameters.size(); ++number) {
        const BoundParameter& bound = parameters[number];
        if (bound.role != Role::Scalar) continue;
        bound.symbol->id = entry.exprs.make({Op::Parameter, bound.type, number});
    }
    declare_dimensions(*this, [&](const graph::Dimension& dimension) {
        entry.dimensions.push_back(dimension);
        return entry.exprs.make({Op::Dimension, Type::I32, entry.dimensions.size() - 1});
    });
    for (uint32_t number = 0; number < parameters.size(); ++number) {
        BoundParameter& bound = parameters[number];
        const graph::Parameter& parameter = entry.parameters.emplace_back(entry_parameter(*this, bound));
        const bool starts_undefined = bound.role == Role::Output && routine.kind == ast::Routine::Kind::Pipeline;
        if (bound.role == Role::Scalar || starts_undefined) continue;
        bound.symbol->defined = true;
        bound.symbol->id = entry.add({.kind = graph::StageKind::Input,
                                      .name = parameter.name,
                                      .type = parameter.type,
                                      .rank = static_cast<uint32_t>(bound.shape.size()),
                                      .location = parameter.location,
                                      .shape = bound.shape,
                                      .bounded = true,
                                      .parameter = number});
    }
    require_conditions(*this, std::nullopt);
}

void Instance::bind_signature(const std::vector<Argument>& arguments, Location call) {
    if (!routine.has_body) {
        fail(call, fmt::format("'{}' is only foreign code, so a pipeline cannot call it", routine.name.text),
             "give it a body too");
    }
    prefix = entry.next_prefix(routine.name.text);
    declare_parameters(*this);
    for (size_t number = 0; number < arguments.size(); ++number) {
        parameters[number].symbol->id = arguments[number].id;
        if (parameters[number].role != Role::Scalar)
            parameters[number].shape = *entry.stages[arguments[number].id].shape;
    }
    declare_dimensions(*this, [&](const graph::Dimension& at) { return parameters[at.parameter].shape[at.axis]; });
    require_conditions(*this, call);
    for (size_t number = 0; number < parameters.size(); ++number) {
        BoundParameter& bound = parameters[number];
        const auto& shape = bound.syntax->type.shape;
        for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
            const std::string what = fmt::format("axis {} of '{}' in '{}' ('{}')", axis, bound.syntax->name.text,
                                                 routine.name.text, (*shape)[axis].text);
            const Expr value = extent_value(*this, (*shape)[axis]);
            if (bound.role == Role::Output) {
                bound.shape.push_back(entry.require_extent(value, what, call));
            } else if (value != bound.shape[axis]) {
                entry.require_equal(entry.require_extent(value, what, call), bound.shape[axis],
                                    what + " must be {0}, but the argument has {1}", arguments[number].location);
            }
        }
    }
}

void Instance::expand(Location call) {
    const Context::Activation activation(context, routine, call);
    if (routine.kind == ast::Routine::Kind::Kernel) {
        launch_kernel(*this, call);
    } else {
        check_pipeline_body(*this);
    }
}

graph::Entry check_entry(Context& context, const Symbol& declaration, const Types& types) {
    const ast::Routine& routine = *declaration.routine;
    EntryBuilder entry;
    entry.name = instance_name(routine, types);
    entry.location = routine.name.location;
    entry.has_body = routine.has_body;
    if (const auto& version = routine.version) {
        const int64_t number = context.constant_integer(*version, *declaration.home, "a version");
        if (number < 1) fail(version->location, "versions count from 1");
        entry.version = static_cast<uint32_t>(number);
    }
    Instance instance(context, entry, declaration, types);
    instance.declare_signature();
    instance.expand(routine.name.location);
    for (size_t number = 0; number < instance.parameters.size(); ++number) {
        const BoundParameter& bound = instance.parameters[number];
        if (bound.is_written()) entry.parameters[number].result = bound.symbol->id;
    }
    return std::move(static_cast<graph::Entry&>(entry));
}

}  // namespace weft::check
