#include "compiler/check/pipeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/limits.h"
#include "compiler/graph/running_total.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Statement;
using graph::Reduction;
using Kind = Symbol::Kind;

Reduction reduction_named(std::string_view name) {
    if (name == "sum") return Reduction::Sum;
    if (name == "product") return Reduction::Product;
    if (name == "min" || name == "all") return Reduction::Min;
    if (name == "max" || name == "any") return Reduction::Max;
    return name == "argmin" ? Reduction::ArgMin : Reduction::ArgMax;
}

/// The line of the first statement that defines `name`, or 0.
uint32_t line_defining(const ast::Block& statements, const std::string& name) {
    for (const Statement& statement : statements) {
        for (const Expression& target : statement.targets) {
            const Expression* root = &target;
            while (root->kind == Expression::Kind::Index) root = root->operands.data();
            if (root->text == name) return statement.location.line;
        }
        if (const uint32_t line = line_defining(statement.body, name)) return line;
    }
    return 0;
}

std::span<const Expression> subscripts_of(const Expression& index) { return std::span(index.operands).subspan(1); }

}  // namespace

void check_pipeline_body(Instance& instance) { Pipeline(instance).check(); }

Pipeline::Pipeline(Instance& instance)
    : GraphEvaluator(instance.context, instance.entry, instance.scope, Allowed::Arrays),
      instance_(instance),
      stages_(&instance.scope) {
    scope_ = &stages_;
}

void Pipeline::check() {
    block(instance_.routine.body);
    for (const BoundParameter& parameter : instance_.parameters) {
        if (parameter.symbol->defined) continue;
        const ast::Name& name = parameter.syntax->name;
        std::vector<std::string_view> stages;
        for (const auto& [stage, symbol] : stages_.symbols()) stages.emplace_back(stage);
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

void Pipeline::block(const ast::Block& statements) {
    for (const Statement& each : statements) statement(each);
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
        case Statement::Kind::Assign: return assignment(statement);
        case Statement::Kind::Call:
            if (called_entry(*statement.value) == nullptr) {
                call(*statement.value);
                fail(statement.location, "this call has no effect", "name its result with 'let'");
            }
            call_entry(*statement.value, 0);
            return;
        case Statement::Kind::ConstFor:
            require_not_hiding(statement.ranges[0].variable);
            return context_.unroll(statement.ranges[0], scope_, [&] { block(statement.body); });
        case Statement::Kind::For:
            fail(statement.location, "a pipeline has no 'for' statement",
                 "put the range after an update ('a[i] += b[i] for i in 0..N;'), or unroll with 'const for'");
        case Statement::Kind::If:
            fail(statement.location, "a pipeline has no 'if' statement", "use 'select', or call a 'fn'");
        default:
            fail(statement.location, "this statement belongs in a kernel or a 'fn'",
                 "a pipeline holds stages, updates, 'let', 'const' and 'const for'");
    }
}

std::string Pipeline::target_name(const Expression& target) {
    if (target.kind == Expression::Kind::Name) return target.text;
    if (target.kind != Expression::Kind::Index) fail(target.location, "expected a name here");
    const std::string family = target_name(target.operands[0]);
    const Symbol* known = scope_->find(family);
    if (known != nullptr && known->kind != Kind::Family && (known->is_graph_scalar() || known->is_stage())) {
        fail(target.location, fmt::format("'{}' is {}, not a family", family, known->description()),
             known->is_stage() ? "put all subscripts in one pair of brackets: 'a[y, x]'" : "");
    }
    if (known == nullptr || known->kind != Kind::Family) stages_.declare(family, {Kind::Family, target.location});
    return member_name(family, target);
}

const BoundParameter& Pipeline::parameter_of(const Symbol& symbol) const {
    return *std::ranges::find(instance_.parameters, &symbol, &BoundParameter::symbol);
}

void Pipeline::assignment(const Statement& statement) {
    if (called_entry(*statement.value) != nullptr && !statement.compound && statement.ranges.empty() &&
        statement.targets[0].kind == Expression::Kind::Name) {
        return assign_results(statement);
    }
    const Expression& target = statement.targets[0];
    if (statement.targets.size() > 1 || target.kind != Expression::Kind::Index) {
        fail(target.location, "a pipeline assigns to elements of a stage",
             "write 'name[y, x] = ...;' for a stage, 'name[] = ...;' for one element, or 'let name = ...;'");
    }
    const std::string name = target_name(target.operands[0]);
    Symbol* symbol = find(name, target.location);
    if (symbol == nullptr || symbol->routine != nullptr) return define(statement, name, nullptr);
    if (symbol->kind == Kind::Output && !symbol->defined) return define(statement, name, symbol);
    if (symbol->kind == Kind::Output || symbol->kind == Kind::InOut || symbol->kind == Kind::Stage) {
        return update(statement, name, *symbol);
    }
    const bool is_global = instance_.scope.find(name) == symbol && instance_.scope.find_here(name) == nullptr;
    if (is_global && !statement.compound && statement.ranges.empty()) return define(statement, name, nullptr);
    fail(target.location, fmt::format("'{}' is {}, and cannot be changed", name, symbol->description()),
         symbol->kind == Kind::Input ? "declare it 'inout', or define a stage with another name"
                                     : "define a stage with another name");
}

void Pipeline::require_not_hiding(const ast::Name& name) {
    const Symbol* hidden = scope_->find(name.text);
    if (hidden == nullptr) return;
    const bool is_constant = hidden->kind <= Kind::Table;
    if (!is_constant && instance_.scope.find_here(name.text) != hidden) return;
    fail(name.location,
         fmt::format("an index variable may not hide '{}', which is {}", name.text, hidden->description()),
         "choose another name for the variable");
}

Expr Pipeline::index_variable(const ast::Name& name) {
    require_not_hiding(name);
    if (scope_->find_here(name.text) != nullptr) {
        fail(name.location, fmt::format("'{}' is bound twice here", name.text),
             "give each axis and each range a variable of its own");
    }
    return scope_->bind(name.text, {Kind::IndexVariable, name.location, exprs_.variable(name.text)}).id;
}

std::vector<graph::Range> Pipeline::bind_ranges(const std::vector<ast::Range>& ranges) {
    std::vector<graph::Range> bound;
    for (const ast::Range& range : ranges) {
        if (range.step) {
            fail(range.step->location, "a pipeline's range takes no 'step'", "count by one, and scale the variable");
        }
        const Expr begin = range_bound(value(range.begin));
        const Expr end = range_bound(value(range.end));
        bound.push_back({index_variable(range.variable), begin, end, range.reversed});
    }
    return bound;
}

void Pipeline::define(const Statement& statement, const std::string& name, Symbol* output) {
    const Expression& target = statement.targets[0];
    const auto is_bare = [](const Expression& subscript) { return subscript.kind == Expression::Kind::Name; };
    if (statement.compound || !statement.ranges.empty() || !std::ranges::all_of(subscripts_of(target), is_bare)) {
        const std::string hint = output == nullptr ? Evaluator::remedy_for_unknown(name) : "";
        fail(target.location, fmt::format("'{}' is updated before it is defined", name),
             fmt::format("{}a first definition has a plain variable on each axis and no 'for': '{}[y, x] = ...;'",
                         hint.starts_with("did") ? hint + " If not, " : "", name));
    }
    graph::Stage stage{.name = instance_.prefix + name, .location = target.location};
    stage.rank = static_cast<uint32_t>(subscripts_of(target).size());
    if (stage.rank > ast::kMaxAxes) fail(target.location, fmt::format("a stage has at most {} axes", ast::kMaxAxes));
    if (output != nullptr) {
        stage.shape = parameter_of(*output).shape;
        require_rank(target, name, stage.shape->size());
    }
    {
        const InnerScope inner(scope_);
        for (const Expression& axis : subscripts_of(target)) {
            stage.variables.push_back(index_variable({axis.text, axis.location}));
        }
        defining_ = name;
        const Value result = value(*statement.value);
        defining_.clear();
        if (output == nullptr) stage.stands_for = result.stands_for;
        stage.value = output == nullptr ? typed(result)
                                        : convert(result, parameter_of(*output).syntax->type.element,
                                                  fmt::format("an element of '{}'", name));
    }
    stage.type = type_of(stage.value);
    Symbol& symbol = output != nullptr ? *output : stages_.bind(name, {Kind::Stage, target.location});
    symbol.id = entry_.add(std::move(stage));
    symbol.defined = true;
}

void Pipeline::bind_free_variables(const Statement& statement, graph::Stage& stage) {
    for (const Expression& subscript : subscripts_of(statement.targets[0])) {
        const auto binds = [&](const ast::Range& range) { return range.variable.text == subscript.text; };
        if (subscript.kind != Expression::Kind::Name || std::ranges::any_of(statement.ranges, binds)) continue;
        const Symbol* known = find(subscript.text, subscript.location);
        if (known != nullptr && (known->kind == Kind::Constant || known->is_graph_scalar())) continue;
        stage.variables.push_back(index_variable({subscript.text, subscript.location}));
    }
}

void Pipeline::check_own_reads(const graph::Stage& stage, const std::string& name) {
    const auto check_places = [&](const graph::Node& node) {
        if (node.op != Op::Read || node.stage() != stage.source) return;
        for (const Expr free : stage.variables) {
            const auto place = std::ranges::find(stage.site, free) - stage.site.begin();
            if (node.operands[place] == free) continue;
            const std::string& variable = exprs_.name_of(free);
            const bool is_here = node.location.file == stage.location.file && node.location.line >= stage.location.line;
            fail(is_here ? node.location : stage.location,
                 fmt::format("'{}' is free in this update, so it must stand alone on axis {} wherever '{}' is read",
                             variable, place, name),
                 fmt::format("to run along that axis in order, add 'for {} in a..b'", variable));
        }
    };
    entry_.for_each_part(stage.value, check_places);
    for (const Expr subscript : stage.site) entry_.for_each_part(subscript, check_places);
    for (const graph::Range& loop : stage.loops) {
        for (const Expr bound : {loop.begin, loop.end}) {
            entry_.require_shallow(bound, stage.location);
            entry_.for_each_part(bound, [&](const graph::Node& node) {
                if (node.op != Op::Read || node.stage() != stage.source) return;
                fail(stage.location, fmt::format("the range of an update of '{0}' cannot read '{0}'", name),
                     "name the bound with 'let' first");
            });
        }
    }
}

void Pipeline::update(const Statement& statement, const std::string& name, Symbol& symbol) {
    const Expression& target = statement.targets[0];
    const graph::Stage& before = entry_.stages[symbol.id];
    graph::Stage stage{graph::StageKind::Update, instance_.prefix + name, before.type, before.rank, target.location};
    stage.shape = before.shape;
    stage.bounded = before.bounded;
    stage.stands_for = before.stands_for;
    stage.source = symbol.id;
    require_rank(target, name, stage.rank);

    // Until the stage has its number, reads of its values so far are reads of `source`.
    const InnerScope inner(scope_);
    updating_ = &symbol;
    bind_free_variables(statement, stage);
    stage.loops = bind_ranges(statement.ranges);
    stage.site = subscripts(target, name, stage.rank);
    site_ = stage.site;
    Value result = value(*statement.value);
    site_.reset();
    if (statement.compound) {
        const Value old = {.location = target.location,
                           .id = entry_.read(stage.source, stage.site, target.location),
                           .stands_for = entry_.stages[stage.source].stands_for};
        result = binary(*statement.compound, old, result);
    }
    stage.value = element_of(stage.source, result, fmt::format("an element of '{}'", name));
    updating_ = nullptr;
    check_own_reads(stage, name);

    const auto own = static_cast<StageId>(entry_.stages.size());
    const auto finish = [&](Expr& expr) {
        entry_.require_shallow(expr, target.location);
        expr = entry_.redirect(expr, stage.source, own);
    };
    finish(stage.value);
    std::ranges::for_each(stage.site, finish);
    symbol.id = add_update(std::move(stage));
}

Expr Pipeline::element_of(StageId stage, const Value& value, std::string_view what) {
    const Type type = entry_.stages[stage].type;
    const bool is_narrow = value.is_typed() && type_of(value.id) == entry_.stages[stage].stands_for;
    return is_narrow ? exprs_.cast(type, value.id) : convert(value, type, what);
}

/// An update that only accumulates into halves works on an `f32` copy, which is rounded at the end.
StageId Pipeline::add_update(graph::Stage update) {
    const auto id = static_cast<StageId>(entry_.stages.size());
    const auto total = is_half(update.type) ? graph::find_running_total(exprs_, update, id) : std::nullopt;
    if (!total) return entry_.add(std::move(update));
    const StageId source = entry_.add(graph::converted(entry_, update.source, Type::F32, update.name + ".wide"));
    const StageId wide = entry_.add(graph::with_wide_totals(entry_, update, *total, source, source + 1));
    return entry_.add(graph::converted(entry_, wide, update.type, update.name + ".rounded"));
}

Value Pipeline::value_where(Id condition, bool outcome, const Expression& expression) {
    const Expr holds = outcome ? condition : exprs_.op(Op::Not, {condition});
    const std::optional<Expr> outer = std::exchange(guard_, guard_ ? exprs_.op(Op::And, {*guard_, holds}) : holds);
    Value result = value(expression);
    guard_ = outer;
    return result;
}

Expr Pipeline::guarded(Expr read) {
    const graph::Node& node = exprs_[read];
    if (!guard_ || node.op != Op::Read || entry_.stages[node.stage()].kind == graph::StageKind::Extend) return read;
    return exprs_.make({Op::If, node.type, 0, {*guard_, read, exprs_.constant({node.type, 0})}, node.location});
}

Value Pipeline::read(const Expression& index) {
    const auto name = symbol_name(index.operands[0]);
    const Symbol* symbol = name ? find(*name, index.location) : nullptr;
    if (symbol != nullptr && symbol->kind == Kind::Table)
        return {index.location, guarded(GraphEvaluator::read(index).id)};
    Array source = array(index.operands[0]);
    // Another name for the stage that is being updated goes on seeing the old values.
    if (updating_ != nullptr && source.symbol != updating_ && source.stage == updating_->id) {
        source.stage = entry_.copy(instance_.prefix + source.name, source.stage, index.location);
    }
    const Ids at = subscripts(index, source.name, entry_.stages[source.stage].rank);
    const Expr element = entry_.read(source.stage, at, index.location);
    // The element being updated is always inside.
    const bool is_site = updating_ != nullptr && source.stage == updating_->id && at == site_;
    return {.location = index.location,
            .id = is_site ? element : guarded(element),
            .stands_for = entry_.stages[source.stage].stands_for};
}

Value Pipeline::reduction(const Expression& call) {
    const Location at = call.location;
    const Reduction which = reduction_named(call.text);
    if (call.ranges.empty() || call.operands.size() != 1) {
        fail(at, fmt::format("'{}' takes one term and its ranges", call.text),
             fmt::format("write '{}(a[i] for i in 0..N)'", call.text));
    }
    if (which >= Reduction::ArgMin && call.ranges.size() > 1) {
        fail(call.ranges[1].variable.location, fmt::format("'{}' takes one range", call.text));
    }
    for (const ast::Range& range : call.ranges) {
        if (range.reversed) fail(range.begin.location, "only an update can run backwards", "leave out 'rev'");
    }
    const InnerScope inner(scope_);
    const std::vector<graph::Range> ranges = bind_ranges(call.ranges);
    if (call.text == "any" || call.text == "all") {
        return {at, exprs_.reduce(which, condition(call.operands[0]), ranges, at)};
    }
    const Value term = value(call.operands[0]);
    if (likely_type(term) == Type::Bool) {
        fail(term.location, fmt::format("'{}' takes numbers, not bool", call.text),
             "cast the term with 'i32(...)', or use 'any' or 'all'");
    }
    const bool is_total = which == Reduction::Sum || which == Reduction::Product;
    const auto build = [=, this](Type type) {
        const Expr given = which == Reduction::Sum && is_float(type) && term.is_typed()
                               ? summand(term, type)
                               : convert(term, type, "the term");
        const Expr result =
            exprs_.reduce(which, exprs_.cast(is_total || is_half(type) ? type_of_sum(type) : type, given), ranges, at);
        return is_half(type) && which < Reduction::ArgMin ? exprs_.cast(type, result) : result;
    };
    const Type type = likely_type(term);
    if (which >= Reduction::ArgMin) return {at, build(type)};
    if (!term.is_typed()) return defer({.build = build, .fallback = type, .holds_sum = is_total}, {term}, at);
    const Id result = build(type);
    return {.location = at, .id = result, .stands_for = type_of(result) != type ? type : term.stands_for};
}

}  // namespace weft::check
