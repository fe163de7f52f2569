#include "compiler/check/pipeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/kernel/flow.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Statement;
using Kind = Symbol::Kind;

/// The line of the first statement that defines `name`, or 0.
uint32_t line_defining(const ast::Block& statements, const std::string& name) {
    for (const Statement& statement : statements) {
        for (const Expression& target : statement.targets) {
            if (root_of(target).text == name) return statement.location.line;
        }
        for (const ast::Block* inner : {&statement.body, &statement.otherwise}) {
            if (const uint32_t line = line_defining(*inner, name)) return line;
        }
    }
    return 0;
}

}  // namespace

void check_pipeline_body(Instance& instance) { Pipeline(instance).check(); }

Pipeline::Pipeline(Instance& instance)
    : GraphEvaluator(instance.context, instance.entry, instance.scope, Allowed::Arrays),
      instance_(instance),
      top_(&instance.scope) {
    scope_ = &top_;
}

void Pipeline::check() {
    const size_t mistakes = context_.mistakes;
    block(instance_.routine.body);
    if (context_.mistakes != mistakes) fail_quietly();
    for (const BoundParameter& parameter : instance_.parameters) {
        if (parameter.symbol->defined) continue;
        const ast::Name& name = parameter.syntax->name;
        std::vector<std::string_view> stages;
        for (const auto& [stage, symbol] : top_.symbols()) stages.emplace_back(stage);
        const std::string_view closest = closest_name(name.text, stages);
        fail(name.location, fmt::format("the output '{}' is never defined", name.text),
             closest.empty() ? fmt::format("add '{}[...] = ...;'", name.text)
                             : fmt::format("is the stage '{}' meant to be '{}'?", closest, name.text));
    }
}

std::string Pipeline::remedy_for_unknown(const std::string& name) const {
    if (name == defining_) {
        return "a stage's first definition cannot read the stage: define it first, then update it with 'for'";
    }
    const uint32_t line = line_defining(instance_.routine.body, name);
    if (line == 0) return Evaluator::remedy_for_unknown(name);
    return fmt::format("line {} defines it, and it can be used only after that, within the same block", line);
}

void Pipeline::block(Statements statements) {
    const Expr had_left = has_left();
    for (size_t i = 0; i < statements.size(); ++i) {
        const Statement& next = statements[i];
        // A called pipeline's mistake belongs to the statement that calls it.
        if (!instance_.prefix.empty()) {
            statement(next);
        } else if (!context_.attempt([&] { statement(next); })) {
            mark_broken(next, *scope_, *stages_);
        }
        if (has_left() == had_left) continue;
        const Expr stays = exprs_.op(Op::Not, {has_left()});
        return branch(stays, plannable_part(stays), statements.subspan(i + 1), next.location);
    }
}

void Pipeline::statement(const Statement& statement) {
    const Context::Step step(context_, statement.location);
    switch (statement.kind) {
        case Statement::Kind::Const: {
            const Symbol constant = context_.constant(statement, *scope_);
            bind_let(statement.targets[0], statement.targets[0].text, constant.kind, 0);
            scope_->bind(statement.targets[0].text, constant);
            return;
        }
        case Statement::Kind::Let: return let(statement);
        case Statement::Kind::Var: return variable(statement);
        case Statement::Kind::Assign: return assignment(statement);
        case Statement::Kind::Call:
            if (called_entry(*statement.value) == nullptr) {
                call(*statement.value);
                fail(statement.location, "this call has no effect", "name its result with 'let'");
            }
            call_entry(*statement.value, 0);
            return;
        case Statement::Kind::ConstFor: {
            require_not_hiding(statement.ranges[0].variable);
            const Override no_exits(may_exit_, false);
            return context_.unroll(statement.ranges[0], scope_, [&] { block(statement.body); });
        }
        case Statement::Kind::For: return for_statement(statement);
        case Statement::Kind::While: return while_statement(statement);
        case Statement::Kind::If: return if_statement(statement);
        case Statement::Kind::Break:
        case Statement::Kind::Continue: return exit(statement);
        case Statement::Kind::Nested: {
            const InnerScope inner(scope_);
            return block(statement.body);
        }
        default:
            fail(statement.location, "this statement belongs in a kernel or a 'fn'",
                 "a pipeline holds stages, updates, 'let', 'var', 'const', loops and 'if'");
    }
}

std::string Pipeline::target_name(const Expression& target) {
    if (target.kind == Expression::Kind::Name) return target.text;
    if (target.kind != Expression::Kind::Index) fail(target.location, "expected a name here");
    const std::string family = target_name(target.operands[0]);
    const Symbol* known = find(family, target.location);
    if (known != nullptr && known->kind != Kind::Family && (known->is_graph_scalar() || known->is_stage())) {
        fail(target.location, fmt::format("'{}' is {}, not a family", family, known->description()),
             known->is_stage() ? "put all subscripts in one pair of brackets: 'a[y, x]'" : "");
    }
    if (known == nullptr || known->kind != Kind::Family) stages_->declare(family, {Kind::Family, target.location});
    return member_name(family, target);
}

const BoundParameter& Pipeline::parameter_of(const Symbol& symbol) const {
    return *std::ranges::find(instance_.parameters, &symbol, &BoundParameter::symbol);
}

void Pipeline::variable(const Statement& statement) {
    const Expression& first = statement.targets[0];
    if (statement.targets.size() == 1 &&
        ((statement.type && statement.type->shape) || (!statement.type && is_array(*statement.value)))) {
        const std::string name = instance_.prefix + first.text;
        StageId stage = 0;
        if (!statement.type) {
            stage = bounded_array(*statement.value, first.text).stage;
        } else {
            const Type type = element_type(*statement.type, *scope_);
            ExprList shape;
            for (const ast::Quoted& extent : *statement.type->shape) {
                const std::string what = fmt::format("axis {} of '{}' ('{}')", shape.size(), first.text, extent.text);
                shape.push_back(signature_extent(context_, entry_, *scope_, extent.expression, what));
            }
            const Expr filler = statement.value
                                    ? value_as(*statement.value, type, fmt::format("an element of '{}'", first.text))
                                    : exprs_.integer(type, 0);
            stage = entry_.filled(name, entry_.settle(name, filler, first.location), shape, first.location);
        }
        bind_let(first, first.text, Kind::Stage, stage);
        return;
    }
    const Values values = share_out(declared_value(statement), statement.targets.size(), statement.location);
    for (size_t i = 0; i < values.size(); ++i) {
        const Expression& target = statement.targets[i];
        if (target.kind != Expression::Kind::Name) fail(target.location, "expected a name here");
        bind_items({target.text, target.location}, values[i], *scope_, [&](const ast::Name& name, const Value& item) {
            bind_let(target, name.text, Kind::ScalarVariable,
                     entry_.settle(instance_.prefix + name.text, typed(item), name.location));
        });
    }
}

void Pipeline::require_changeable(const Symbol& symbol, const std::string& name, Location location) const {
    if (symbol.nest == nest_) return;
    fail(location, fmt::format("'{}' has no shape, so a loop or a branch cannot change it", name),
         fmt::format("declare it first, as in 'var {}: f32[H, W];'", name));
}

void Pipeline::assign_scalars(const Statement& statement, const std::vector<Expression>& targets) {
    if (!statement.ranges.empty()) {
        fail(statement.ranges[0].variable.location, "only an update of a stage has ranges after it",
             "use a reduction, as in 'total += sum(a[i] for i in 0..N);'");
    }
    std::vector<Symbol*> symbols;
    for (const Expression& target : targets) {
        Symbol* symbol = target.kind == Expression::Kind::Name ? find(target.text, target.location) : nullptr;
        if (symbol == nullptr || symbol->kind != Kind::ScalarVariable) {
            fail(target.location, "a pipeline assigns to elements of a stage, or to a 'var'",
                 symbol != nullptr && symbol->kind == Kind::NamedScalar
                     ? "declare it with 'var' in place of 'let'"
                     : "write 'name[y, x] = ...;' for a stage, or declare a scalar with 'let' or 'var'");
        }
        symbols.push_back(symbol);
    }
    Values values = assigned_scalars(statement, targets.size());
    for (size_t i = 0; i < targets.size(); ++i) {
        const Expression& target = targets[i];
        const Expr old = symbols[i]->id;
        if (statement.compound) values[i] = binary(*statement.compound, {target.location, old}, values[i]);
        const Expr changed = convert(values[i], type_of(old), fmt::format("'{}'", target.text));
        symbols[i]->id = entry_.settle(instance_.prefix + target.text, changed, target.location);
    }
}

/// Fills in the target's name and symbol.
bool Pipeline::is_definition(const Statement& statement, Target& target) {
    const std::string& name = target.name = target_name(target.syntax->operands[0]);
    const Location at = target.syntax->location;
    Symbol* symbol = find(name, at);
    if (symbol == nullptr || symbol->routine != nullptr) return true;
    if (symbol->kind == Kind::Output || symbol->kind == Kind::InOut || symbol->kind == Kind::Stage) {
        target.symbol = symbol;
        return !symbol->defined;
    }
    const bool is_global = instance_.scope.find(name) == symbol && instance_.scope.find_here(name) == nullptr;
    if (is_global && !statement.compound && statement.ranges.empty()) return true;
    fail(at, fmt::format("'{}' is {}, and cannot be changed", name, symbol->description()),
         symbol->kind == Kind::Input ? "declare it 'inout', or define a stage with another name"
                                     : "define a stage with another name");
}

void Pipeline::assignment(const Statement& statement) {
    if (is_whole_assignment(statement)) return assign_arrays(statement);
    const auto is_element = [](const Expression& target) { return target.kind == Expression::Kind::Index; };
    if (!std::ranges::all_of(statement.targets, is_element))
        return assign_scalars(statement, scalar_targets(statement));
    std::vector<Target> targets(statement.targets.size());
    size_t definitions = 0;
    for (size_t i = 0; i < targets.size(); ++i) {
        targets[i].syntax = &statement.targets[i];
        definitions += is_definition(statement, targets[i]) ? 1 : 0;
    }
    if (definitions == 0) return update(statement, targets);
    if (definitions == targets.size()) return define(statement, targets);
    fail(statement.location, "this statement would define some of its stages and update others",
         "define them all first");
}

void Pipeline::require_not_hiding(const ast::Name& name) {
    const Symbol* hidden = scope_->find(name.text);
    if (hidden == nullptr) return;
    const bool is_fixed =
        hidden->kind <= Kind::Table || hidden->kind == Kind::LoopVariable || hidden->kind == Kind::ScalarVariable;
    if (!is_fixed && instance_.scope.find_here(name.text) != hidden) return;
    fail(name.location,
         fmt::format("an index variable may not hide '{}', which is {}", name.text, hidden->description()),
         hidden->kind == Kind::LoopVariable
             ? "a definition covers every element with no loop around it: leave the loop out, or choose another name"
             : "choose another name for the variable");
}

Expr Pipeline::index_variable(const ast::Name& name) {
    require_not_hiding(name);
    if (scope_->find_here(name.text) != nullptr) {
        fail(name.location, fmt::format("'{}' is bound twice here", name.text),
             "give each axis and each range a variable of its own");
    }
    return scope_->bind(name.text, {Kind::IndexVariable, name.location, exprs_.variable(name.text)}).id;
}

void Pipeline::define(const Statement& statement, std::vector<Target>& targets) {
    Values results;
    {
        const InnerScope inner(scope_);
        for (auto& [target, name, output, stage] : targets) {
            const auto is_bare = [](const Expression& subscript) { return subscript.kind == Expression::Kind::Name; };
            if (statement.compound || !statement.ranges.empty() ||
                !std::ranges::all_of(subscripts_of(*target), is_bare)) {
                const std::string hint = output == nullptr ? Evaluator::remedy_for_unknown(name) : "";
                fail(target->location, fmt::format("'{}' is updated before it is defined", name),
                     fmt::format(
                         "{}a first definition has a plain variable on each axis and no 'for': '{}[y, x] = ...;'",
                         hint.starts_with("did") ? hint + " If not, " : "", name));
            }
            if (std::ranges::count(targets, name, &Target::name) > 1)
                fail(target->location, fmt::format("'{}' is defined twice here", name));
            stage = {.name = instance_.prefix + name, .location = target->location};
            stage.rank = static_cast<uint32_t>(subscripts_of(*target).size());
            if (stage.rank > ast::kMaxAxes)
                fail(target->location, fmt::format("a stage has at most {} axes", ast::kMaxAxes));
            if (output != nullptr) {
                stage.shape = parameter_of(*output).shape;
                require_rank(*target, name, stage.shape->size());
            }
            for (const Expression& axis : subscripts_of(*target)) {
                const Symbol* shared = target == targets[0].syntax ? nullptr : scope_->find_here(axis.text);
                const bool is_shared = shared != nullptr && std::ranges::count(stage.variables, shared->id) == 0;
                stage.variables.push_back(is_shared ? shared->id : index_variable({axis.text, axis.location}));
            }
        }
        const Override defining(defining_, targets[0].name);
        results = assigned_scalars(statement, targets.size());
    }
    for (size_t i = 0; i < targets.size(); ++i) {
        auto& [target, name, output, stage] = targets[i];
        if (output == nullptr) stage.stands_for = results[i].stands_for;
        stage.value = output == nullptr
                          ? typed(results[i])
                          : convert(results[i], parameter_of(*output).type, fmt::format("an element of '{}'", name));
        stage.type = type_of(stage.value);
        for (const Expr variable : targets.size() > 1 ? entry_.free_variables(stage.value) : ExprList()) {
            if (std::ranges::count(stage.variables, variable) > 0) continue;
            fail(target->location, fmt::format("the value of '{}' depends on '{}', which is not one of its axes", name,
                                               exprs_.name_of(variable)));
        }
        Symbol& symbol = output != nullptr
                             ? *output
                             : stages_->bind(name, {.kind = Kind::Stage, .location = target->location, .nest = nest_});
        symbol.id = entry_.add(std::move(stage));
        symbol.defined = true;
    }
}

std::optional<Expr> Pipeline::guard_and(Expr condition) {
    if (condition == exprs_.constant(Scalar::of_bool(true))) return guard_;
    return guard_ ? exprs_.op(Op::And, {*guard_, condition}) : condition;
}

Value Pipeline::value_where(Id condition, bool outcome, const Expression& expression) {
    const Override guard(guard_, guard_and(outcome ? condition : exprs_.op(Op::Not, {condition})));
    return any_value(expression);
}

Expr Pipeline::guarded(Expr read) {
    const graph::Node& node = exprs_[read];
    if (!guard_ || node.op != Op::Read || entry_.stages[node.stage()].kind == graph::StageKind::Extend) return read;
    return exprs_.make({Op::If, node.type, 0, {*guard_, read, exprs_.constant({node.type, 0})}, node.location});
}

Id Pipeline::table_element(const Table& table, Id subscript, Location location) {
    return guarded(read_table(entry_, table, {subscript}, location));
}

StageId Pipeline::as_read_now(const Array& source, Location location) {
    const bool is_updated = std::ranges::count(updating_, source.stage, &Symbol::id) > 0;
    if (!is_updated || std::ranges::count(updating_, source.symbol) > 0) return source.stage;
    return entry_.copy(instance_.prefix + source.name, source.stage, location);
}

Value Pipeline::read(const Expression& index) {
    const auto name = symbol_name(index.operands[0]);
    const Symbol* symbol = name ? find(*name, index.location) : nullptr;
    if (symbol != nullptr && symbol->kind == Kind::Table && !symbol->table->stored)
        return {index.location, guarded(GraphEvaluator::read(index).id)};
    const Slice part = array_or_slice(index.operands[0]);
    const StageId stage = as_read_now(part.source, index.location);
    const Ids at = place_in(part.view, subscripts(index, part.source.name, part.extents.size()), index.location);
    const Expr element = entry_.read(stage, at, index.location);
    // The element being updated is always inside.
    const bool is_site = std::ranges::count(sites_, std::pair(stage, at)) > 0;
    return {.location = index.location,
            .id = is_site ? element : guarded(element),
            .stands_for = entry_.stages[stage].stands_for};
}

}  // namespace weft::check
