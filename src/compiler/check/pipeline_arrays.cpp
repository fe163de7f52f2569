#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/pipeline.h"
#include "compiler/graph/running_total.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Statement;
using graph::Border;
using graph::StageKind;
using Kind = Symbol::Kind;

Border border_named(std::string_view name) {
    if (name == "extend_edge") return Border::Edge;
    if (name == "extend_mirror") return Border::Mirror;
    return name == "extend_wrap" ? Border::Wrap : Border::With;
}

bool is_cut(const Expression& expression) {
    return expression.kind == Expression::Kind::Index &&
           std::ranges::count(expression.operands, Expression::Kind::UpTo, &Expression::kind) != 0;
}

bool has_shape(const graph::Stage& stage) {
    return stage.kind != StageKind::Extend && (stage.shape || stage.rank == 0);
}

std::string type_text(Type type, size_t rank) {
    return fmt::format("{} with {} {}", name_of(type), rank, rank == 1 ? "axis" : "axes");
}

}  // namespace

bool Pipeline::is_array(const Expression& expression) {
    if (const Builtin* builtin = builtin_of(expression)) return builtin->kind == Builtin::Kind::Extend;
    const auto name = symbol_name(expression);
    const Symbol* symbol = name ? find(*name, expression.location) : nullptr;
    return symbol != nullptr ? symbol->is_array() : is_cut(expression);
}

ExprList Pipeline::cut_shape(const Array& source, std::span<const Expression> extents) {
    ExprList shape;
    for (const Expression& extent : extents) {
        const std::string what = fmt::format("axis {} of the cut of '{}'", shape.size(), source.name);
        const bool is_up_to = extent.kind == Expression::Kind::UpTo;
        shape.push_back(signature_extent(context_, entry_, *scope_, is_up_to ? extent.operands[0] : extent, what));
    }
    return shape;
}

Pipeline::Array Pipeline::array(const Expression& expression, const std::string& name) {
    const Location at = expression.location;
    const Context::Step step(context_, at);
    if (const auto own_name = symbol_name(expression)) {
        Symbol& symbol = symbol_named(*own_name, at);
        if (!symbol.is_array()) {
            fail(at, fmt::format("'{}' is {}, not an array", *own_name, symbol.description()),
                 symbol.kind == Kind::Function ? "arguments go in parentheses" : "");
        }
        if (!symbol.defined) {
            fail(at, fmt::format("the output '{}' is read before it is defined", *own_name),
                 remedy_for_unknown(*own_name));
        }
        return {symbol.kind == Kind::Table ? entry_.table_stage(*symbol.table) : symbol.id, *own_name, &symbol};
    }
    if (const Builtin* builtin = builtin_of(expression); builtin != nullptr && builtin->kind == Builtin::Kind::Extend) {
        return extend(expression, name);
    }
    if (!is_cut(expression)) {
        value(expression);
        fail(at, "this is a scalar, not an array");
    }
    const Array source = array(expression.operands[0]);
    if (source.symbol != nullptr && source.symbol == updating_) {
        fail(at, fmt::format("'{}' cannot be cut inside its own update", source.name), "name the cut with 'let' first");
    }
    require_rank(expression, source.name, entry_.stages[source.stage].rank);
    const auto extents = std::span(expression.operands).subspan(1);
    for (const Expression& extent : extents) {
        if (extent.kind != Expression::Kind::UpTo) fail(extent.location, "a cut has '..extent' on every axis");
    }
    const std::string cut_name = name.empty() ? source.name + "[..]" : name;
    return {entry_.cut(instance_.prefix + cut_name, source.stage, cut_shape(source, extents), at), source.name,
            source.symbol};
}

Pipeline::Array Pipeline::bounded_array(const Expression& expression, const std::string& name) {
    Array result = array(expression, name);
    const graph::Stage& stage = entry_.stages[result.stage];
    if (!has_shape(stage)) {
        fail(expression.location, fmt::format("'{}' has no shape, and one is needed here", result.name),
             fmt::format("cut it, with an extent for each axis: '{}[..H{}]'", result.name,
                         stage.rank > 1 ? ", ..W" : ""));
    }
    if (!stage.bounded) {
        const std::string cut_name = instance_.prefix + (name.empty() ? result.name + "[..]" : name);
        result.stage = entry_.cut(cut_name, result.stage, stage.shape.value_or(ExprList()), expression.location);
    }
    return result;
}

Pipeline::Array Pipeline::extend(const Expression& call, std::string name) {
    const Border border = border_named(call.text);
    const size_t fixed = border == Border::With ? 2 : 1;
    const std::string_view tail = border == Border::With ? ", value" : "";
    if (call.operands.size() < fixed || !call.ranges.empty()) {
        fail(call.location, fmt::format("'{}' has the wrong arguments", call.text),
             fmt::format("write '{0}(src{1})' or '{0}(stage, H, W{1})'", call.text, tail));
    }
    const Array source = array(call.operands[0]);
    if (source.symbol != nullptr && source.symbol == updating_) {
        fail(call.location, fmt::format("'{}' cannot be extended inside its own update", source.name),
             "name the extended array with 'let' first");
    }
    if (name.empty()) name = fmt::format("{}({})", call.text, source.name);
    const graph::Stage& inner = entry_.stages[source.stage];
    graph::Stage stage{StageKind::Extend, instance_.prefix + name, inner.type, inner.rank, call.location};
    stage.shape = inner.shape.value_or(ExprList());
    stage.source = source.stage;
    stage.border = border;
    stage.stands_for = inner.stands_for;

    const auto extents = std::span(call.operands).subspan(1, call.operands.size() - fixed);
    if (extents.empty() ? !inner.shape && inner.rank > 0 : extents.size() != inner.rank) {
        fail(call.location,
             fmt::format("'{}' needs an extent for each axis of '{}': {} in all", call.text, source.name, inner.rank),
             fmt::format("write '{}({}, H{}{})'", call.text, source.name, inner.rank > 1 ? ", W" : "", tail));
    }
    if (!extents.empty()) stage.shape = cut_shape(source, extents);
    if (border == Border::With) {
        const Expression& outside = call.operands.back();
        const Expr filler =
            element_of(source.stage, value(outside), fmt::format("the value outside '{}'", source.name));
        if (updating_ != nullptr || !defining_.empty()) {
            entry_.for_each_part(filler, [&](const graph::Node& node) {
                if (node.op != Op::Variable && node.op != Op::Read) return;
                fail(outside.location, "here the value outside cannot read arrays or index variables",
                     "name the extended array with 'let' first");
            });
        }
        stage.value = entry_.settle(stage.name + ".outside", filler, outside.location);
    }
    const auto same = [&](const graph::Stage& other) {
        return other.kind == stage.kind && other.source == stage.source && other.border == stage.border &&
               other.shape == stage.shape && other.value == stage.value;
    };
    const auto twin = std::ranges::find_if(entry_.stages, same);
    if (twin != entry_.stages.end()) return {static_cast<StageId>(twin - entry_.stages.begin()), name};
    return {entry_.add(std::move(stage)), name};
}

Symbol& Pipeline::bind_let(const Expression& target, const std::string& name, Kind kind, uint32_t id) {
    const Symbol* hidden = scope_->find(name);
    const bool is_fixed = hidden != nullptr && (instance_.scope.find_here(name) != nullptr ||
                                                hidden->kind == Kind::Stage || hidden->kind == Kind::Family);
    if (is_fixed) {
        fail(target.location, fmt::format("'{}' is already {}", name, hidden->description()), "choose another name");
    }
    // A member of a family outlives the `const for` that defines it.
    Scope& home = target.kind == Expression::Kind::Name ? *scope_ : stages_;
    return home.bind(name, {kind, target.location, id});
}

void Pipeline::let(const Statement& statement) {
    const Expression& source = *statement.value;
    const bool is_call = called_entry(source) != nullptr;
    if (statement.type && (is_call || is_array(source) || statement.type->shape)) {
        fail(statement.type->location, "in a pipeline, only a scalar 'let' has a type",
             "leave the type out; a table is a 'const'");
    }
    if (is_call) {
        const std::vector<StageId> results = call_entry(source, statement.targets.size());
        for (size_t i = 0; i < results.size(); ++i) {
            const Expression& target = statement.targets[i];
            const std::string name = target_name(target);
            const graph::Stage& result = entry_.stages[results[i]];
            const ExprList shape = result.shape.value_or(ExprList());
            bind_let(
                target, name, Kind::NamedArray,
                result.bounded ? results[i] : entry_.cut(instance_.prefix + name, results[i], shape, target.location));
        }
        return;
    }
    const Expression& target = statement.targets[0];
    if (statement.targets.size() > 1) {
        if (source.kind == Expression::Kind::Call) call(source);
        fail(target.location, "only a call of a pipeline or a kernel gives several results");
    }
    const std::string name = target_name(target);
    if (!is_array(source)) {
        const Value result = value(source);
        const Expr scalar =
            statement.type ? convert(result, statement.type->element, fmt::format("'{}'", name)) : typed(result);
        bind_let(target, name, Kind::NamedScalar, entry_.settle(instance_.prefix + name, scalar, target.location))
            .stands_for = statement.type ? std::nullopt : result.stands_for;
        return;
    }
    const Array named = array(source, name);
    bind_let(target, name, Kind::NamedArray, named.stage);
}

const Symbol* Pipeline::called_entry(const Expression& expression) {
    if (expression.kind != Expression::Kind::Call || !expression.ranges.empty()) return nullptr;
    const Symbol* symbol = scope_->find(expression.text);
    if (symbol == nullptr || symbol->kind != Kind::Entry) return nullptr;
    return context_.is_innermost(*symbol->routine) && find_builtin(expression.text) != nullptr ? nullptr : symbol;
}

Argument Pipeline::argument(const Expression& expression, const ast::Parameter& parameter, const std::string& callee,
                            std::vector<Symbol*>& changed) {
    const Location at = expression.location;
    const std::string what = fmt::format("'{}' of '{}'", parameter.name.text, callee);
    const Type type = parameter.type.element;
    if (!parameter.type.shape) {
        const std::string name = fmt::format("{}{}.{}", instance_.prefix, callee, parameter.name.text);
        return {entry_.settle(name, value_as(expression, type, what), at), at};
    }
    Array given = bounded_array(expression);
    if (const auto narrow = entry_.stages[given.stage].stands_for;
        narrow && (type == narrow || type == type_of_sum(*narrow)))
        given.stage =
            entry_.add(graph::converted(entry_, given.stage, type, instance_.prefix + given.name + ".passed"));
    const graph::Stage& stage = entry_.stages[given.stage];
    if (stage.type != type || stage.rank != parameter.type.shape->size()) {
        fail(at,
             fmt::format("{} is {}, but '{}' is {}", what, type_text(type, parameter.type.shape->size()), given.name,
                         type_text(stage.type, stage.rank)),
             "pass a stage that converts it");
    }
    if (!parameter.inout) return {given.stage, at};

    const Kind kind = given.symbol != nullptr ? given.symbol->kind : Kind::Constant;
    const bool is_parameter = kind == Kind::InOut || kind == Kind::Output;
    if (is_parameter ? is_cut(expression) : kind != Kind::Stage && kind != Kind::NamedArray) {
        fail(at, fmt::format("{} is 'inout', so its argument must be an array that can change", what),
             "pass a stage, or a whole output or 'inout' array");
    }
    if (std::ranges::count(changed, given.symbol) != 0) {
        fail(at, fmt::format("'{}' is passed as 'inout' twice", given.name), "pass a copy as one of them");
    }
    changed.push_back(given.symbol);
    return {given.stage, at};
}

std::vector<StageId> Pipeline::call_entry(const Expression& call, size_t wanted) {
    const Context::Step step(context_, call.location);
    const Symbol& declaration = *called_entry(call);
    const ast::Routine& routine = *declaration.routine;
    require_arguments(call, routine.inputs.size(), parameter_names(routine));
    if (const size_t count = routine.outputs.size(); count != wanted) {
        std::string names;
        for (const ast::Parameter& output : routine.outputs) names += (names.empty() ? "" : ", ") + output.name.text;
        fail(call.location,
             fmt::format("'{}' has {} output{}, but this takes {}", call.text, count, count == 1 ? "" : "s", wanted),
             fmt::format("write '{}{}(...);'", count == 0 ? "" : fmt::format("let ({}) = ", names), call.text));
    }
    std::vector<Argument> arguments;
    std::vector<Symbol*> changed;
    for (const ast::Parameter& parameter : routine.inputs) {
        arguments.push_back(argument(call.operands[arguments.size()], parameter, call.text, changed));
    }

    const auto callee = std::make_unique<Instance>(context_, entry_, declaration);
    try {
        callee->bind_signature(arguments, call.location);
        callee->expand(call.location);
    } catch (Error& error) {
        if (error.location.file != call.location.file || error.location.line != call.location.line) {
            error.remedy +=
                fmt::format("{}reached from the call at {}",
                            error.remedy.empty() ? "" : "\n  note: ", context_.sources.where(call.location));
        }
        throw;
    }
    std::vector<StageId> results;
    auto next_changed = changed.begin();
    for (const BoundParameter& parameter : callee->parameters) {
        if (parameter.role == graph::Role::InOut) (*next_changed++)->id = parameter.symbol->id;
        if (parameter.role == graph::Role::Output) results.push_back(parameter.symbol->id);
    }
    return results;
}

void Pipeline::assign_results(const Statement& statement) {
    const std::vector<StageId> results = call_entry(*statement.value, statement.targets.size());
    for (size_t i = 0; i < results.size(); ++i) {
        const Expression& target = statement.targets[i];
        Symbol* output = target.kind == Expression::Kind::Name ? scope_->find(target.text) : nullptr;
        if (output == nullptr || output->kind != Kind::Output || output->defined) {
            fail(target.location, "only an output that is not yet defined can be assigned a whole array",
                 "name the result with 'let'");
        }
        const BoundParameter& parameter = parameter_of(*output);
        const graph::Stage& result = entry_.stages[results[i]];
        const Type type = parameter.syntax->type.element;
        if (result.type != type || result.rank != parameter.shape.size()) {
            fail(target.location,
                 fmt::format("'{}' is {}, but the result is {}", target.text, type_text(type, parameter.shape.size()),
                             type_text(result.type, result.rank)),
                 "name the result with 'let', and convert it in a stage");
        }
        for (size_t axis = 0; axis < parameter.shape.size(); ++axis) {
            entry_.require_equal(
                parameter.shape[axis], (*result.shape)[axis],
                fmt::format("axis {} of '{}' is {{0}}, but '{}' gives {{1}}", axis, target.text, statement.value->text),
                target.location);
        }
        output->id = results[i];
        output->defined = true;
    }
}

}  // namespace weft::check
