#include "compiler/check/graph_evaluator.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/expand_function.h"
#include "compiler/check/kernel/body.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

bool can_wrap(Op op) { return op == Op::Neg || op == Op::Abs || (op >= Op::Add && op <= Op::Mul) || op == Op::Shl; }

/// A plan computes with integers. It can compare floats, by their bits.
bool is_plan_step(const graph::Exprs& exprs, const graph::Node& node) {
    const auto is_real = [&](Expr operand) { return is_float(exprs.type_of(operand)); };
    if (node.op == Op::Const || node.op == Op::Parameter || node.op == Op::Dimension) return true;
    if (!is_scalar(node.op) || node.op == Op::Popcount || node.op == Op::Bitcast) return false;
    if (node.op == Op::Cast && node.type == Type::F32) return is_half(exprs.type_of(node.operands[0]));
    return is_comparison(node.op) || (!is_float(node.type) && std::ranges::none_of(node.operands, is_real));
}

Expr plannable(EntryBuilder& entry, Expr expr, Location location, std::string_view what) {
    entry.require_shallow(expr, location);
    if (check::is_plannable(entry, expr, false)) return expr;
    fail(location, fmt::format("{} must be known before the run, and this one is not", what),
         "it may use integer arithmetic on dimensions, scalar parameters and constants, and compare float "
         "parameters with constants");
}

}  // namespace

bool is_plannable(const EntryBuilder& entry, Expr expr, bool may_hold_turns) {
    bool can_plan = true;
    entry.for_each_part(expr, [&](const graph::Node& node) {
        can_plan = can_plan && (node.op == Op::Turn ? may_hold_turns : is_plan_step(entry.exprs, node));
    });
    return can_plan;
}

Id GraphEvaluator::emit(Op op, Type type, Ids operands, Location location) {
    std::vector<Number> numbers;
    if (allowed_ == Allowed::Signature && is_integer(type) && can_wrap(op)) {
        for (const Id operand : operands) {
            if (const auto known = exprs_.constant_of(operand)) numbers.push_back(Number::of_scalar(*known));
        }
    }
    if (numbers.size() == operands.size()) {
        const Number exact = fold(op, numbers, location);
        if (!exact.to(type)) {
            fail(location, fmt::format("this is {}, which overflows {}", exact.to_string(), name_of(type)),
                 "arithmetic in a signature does not wrap: cast the operands to i64");
        }
    }
    return exprs_.make({op, type, 0, std::move(operands), location});
}

void GraphEvaluator::refuse_dependence(const std::string& name, const Symbol& symbol, Location location) const {
    if (allowed_ == Allowed::Constants) {
        fail(location, fmt::format("a constant is needed here, but '{}' is known only at run time", name),
             symbol.kind == Symbol::Kind::LoopVariable
                 ? "a 'for' loop hands its results on in a 'var' or an output; only 'const for' has a constant variable"
                 : "use literals, 'const's and the variables of 'const for'; a 'let' and a plain 'for' take any value");
    }
    fail(location, fmt::format("this must be known before the run, but '{}' is {}", name, symbol.description()),
         "use dimensions, scalar parameters and constants");
}

Id GraphEvaluator::named_scalar(const Symbol& symbol, const ast::Expression& name) {
    if (allowed_ == Allowed::Constants || !symbol.is_graph_scalar()) {
        refuse_dependence(symbol_name(name).value_or(name.text), symbol, name.location);
    }
    return symbol.id;
}

Value GraphEvaluator::read(const ast::Expression& index) {
    const auto name = symbol_name(index.operands[0]);
    if (!name) fail(index.location, "only the name of an array can have subscripts here");
    const Symbol& symbol = symbol_named(*name, index.location);
    if (symbol.kind != Symbol::Kind::Table || symbol.table->stored) {
        if (symbol.is_array()) refuse_dependence(*name, symbol, index.location);
        fail(index.location, fmt::format("'{}' is {}, not an array", *name, symbol.description()));
    }
    const Table& table = *symbol.table;
    const Expr element = read_table(entry_, table, subscripts(index, *name, table.shape.size()), index.location);
    if (allowed_ == Allowed::Constants && !exprs_.constant_of(element)) {
        fail(index.location, fmt::format("this reads the table '{}' outside its shape", *name));
    }
    return {index.location, element};
}

Id GraphEvaluator::table_element(const Table& table, Id subscript, Location location) {
    const Expr element = read_table(entry_, table, {subscript}, location);
    if (allowed_ == Allowed::Constants && !exprs_.constant_of(element))
        fail(location, "this index is outside the list");
    return element;
}

void GraphEvaluator::name_in_block(const ast::Statement& statement) {
    if (statement.kind == ast::Statement::Kind::Const) {
        scope_->bind(statement.targets[0].text, context_.constant(statement, *scope_));
        return;
    }
    const Values values = share_out(declared_value(statement), statement.targets.size(), statement.location);
    for (size_t i = 0; i < values.size(); ++i) {
        const ast::Expression& target = statement.targets[i];
        if (target.kind != ast::Expression::Kind::Name) fail(target.location, "expected a name here");
        bind_items({target.text, target.location}, values[i], *scope_, [&](const ast::Name& name, const Value& item) {
            Symbol symbol{.kind = Symbol::Kind::NamedScalar,
                          .location = name.location,
                          .id = typed(item),
                          .stands_for = item.stands_for};
            if (const auto known = exprs_.constant_of(symbol.id); known && allowed_ == Allowed::Constants)
                symbol = {.location = name.location, .scalar = *known};
            scope_->bind(name.text, symbol);
        });
    }
}

ArrayArgument GraphEvaluator::add_view(View view, const std::string& name, std::vector<std::optional<Expr>> extents) {
    const Type type = entry_.stages[view.stage].type;
    views_.push_back(std::move(view));
    return {name, type, std::move(extents), static_cast<uint32_t>(views_.size() - 1)};
}

ArrayArgument GraphEvaluator::array_argument(const ast::Expression& expression) {
    const auto name = symbol_name(expression);
    if (!name) fail(expression.location, "only the name of a table can be passed as an array here");
    const Symbol& symbol = symbol_named(*name, expression.location);
    if (symbol.kind != Symbol::Kind::Table || symbol.table->stored) {
        if (symbol.is_array()) refuse_dependence(*name, symbol, expression.location);
        fail(expression.location, fmt::format("'{}' is {}, not an array", *name, symbol.description()));
    }
    View view{entry_.table_stage(*symbol.table), symbol.table};
    std::vector<std::optional<Expr>> extents;
    for (const int32_t extent : symbol.table->shape) {
        view.axes.push_back(extents.size());
        view.offsets.push_back(exprs_.integer(Type::I32, 0));
        extents.emplace_back(exprs_.integer(Type::I32, extent));
    }
    return add_view(std::move(view), *name, std::move(extents));
}

Expr GraphEvaluator::moved_by(Expr offset, Expr distance) {
    return offset == exprs_.integer(Type::I32, 0) ? distance : exprs_.op(Op::Add, {offset, distance});
}

ExprList GraphEvaluator::place_in(const View& view, const ExprList& subscripts, Location location) {
    ExprList at = view.offsets;
    for (size_t i = 0; i < subscripts.size(); ++i) {
        Expr& place = at[view.axes[i]];
        const bool keeps_its_type = place == exprs_.integer(Type::I32, 0);
        place = moved_by(place, keeps_its_type ? subscripts[i] : range_bound({location, subscripts[i]}));
    }
    return at;
}

Expr GraphEvaluator::read_view(const View& view, const ExprList& subscripts, Expr /*path*/, Location location) {
    return read_table(entry_, *view.table, subscripts, location);
}

StageId GraphEvaluator::hold(const View& /*view*/, const ArrayArgument& array, Location location) {
    fail(location, fmt::format("this loops over '{}' for too long to be worked out while compiling", array.name));
}

Ids GraphEvaluator::call_function(const FunctionCall& call) {
    const ast::Routine& routine = *call.function.routine;
    if (!routine.result) return {};
    const std::pair key(&routine, call.types);
    if (!context_.functions.contains(key))
        context_.functions[key] = lower_function(context_, call.function, call.types, call.location);
    const auto read = [&](size_t array, const ExprList& subscripts, Expr path, Location location) {
        const View view = views_[call.arrays[array].view];
        return read_view(view, place_in(view, subscripts, location), path, location);
    };
    const auto expanded =
        expand_function(context_, entry_, context_.functions.at(key), call.scalars, read, call.location);
    return expanded ? *expanded : call_opaque(call);
}

/// Its code takes each array whole, with the numbers that say how the `fn` sees it.
Ids GraphEvaluator::call_opaque(const FunctionCall& call) {
    const ast::Routine& routine = *call.function.routine;
    ExprList arguments = call.scalars;
    std::vector<HeldArray> forms;
    std::vector<StageId> held;
    for (const ArrayArgument& array : call.arrays) {
        const View view = views_[array.view];
        held.push_back(hold(view, array, call.location));
        const graph::Stage& stage = entry_.stages[view.stage];
        const bool is_extended = stage.kind == graph::StageKind::Extend;
        forms.push_back({stage.rank, view.axes, is_extended ? std::optional(stage.border) : std::nullopt});
        for (size_t axis = 0; axis < stage.rank; ++axis)
            arguments.insert(arguments.end(), {(*entry_.stages[held.back()].shape)[axis], view.offsets[axis]});
        arguments.push_back(is_extended && stage.border == graph::Border::With ? stage.value
                                                                               : exprs_.integer(stage.type, 0));
    }
    const LoweredFunction lowered = held.empty()
                                        ? context_.functions.at({&routine, call.types})
                                        : lower_function(context_, call.function, call.types, call.location, forms);
    const auto first = static_cast<uint32_t>(entry_.functions.size());
    const uint32_t number =
        held.empty() ? entry_.function_numbers.try_emplace({&routine, call.types}, first).first->second : first;
    Ids results;
    for (const ir::Value result : lowered.code.body.yields) {
        const auto own = static_cast<uint32_t>(number + results.size());
        if (number == first) {
            ir::Kernel& code = entry_.functions.emplace_back(graph::Function{lowered.code, held}).code;
            code.name = code_name("fn_" + routine.name.text, own);
            code.body.yields = {result};
            finish_body(code);
        }
        results.push_back(exprs_.make({Op::Call, lowered.code.type_of(result), own, arguments, call.location}));
    }
    return results;
}

Expr read_table(EntryBuilder& entry, const Table& table, const ExprList& subscripts, Location location) {
    uint64_t offset = 0;
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
        const auto known = entry.exprs.constant_of(subscripts[axis]);
        const auto extent = static_cast<uint64_t>(table.shape[axis]);
        if (!known || known->bits >= extent) return entry.read(entry.table_stage(table), subscripts, location);
        offset = (offset * extent) + known->bits;
    }
    return entry.exprs.constant({table.type, table.data[offset]});
}

Expr signature_integer(Context& context, EntryBuilder& entry, Scope& scope, const ast::Expression& expression,
                       std::string_view what) {
    GraphEvaluator evaluator(context, entry, scope, Allowed::Signature);
    return plannable(entry, evaluator.integer(evaluator.value(expression), what), expression.location, what);
}

Expr signature_condition(Context& context, EntryBuilder& entry, Scope& scope, const ast::Expression& expression) {
    GraphEvaluator evaluator(context, entry, scope, Allowed::Signature);
    return plannable(entry, evaluator.condition(expression), expression.location, "a 'where' condition");
}

Expr signature_extent(Context& context, EntryBuilder& entry, Scope& scope, const ast::Expression& expression,
                      const std::string& what) {
    return entry.require_extent(signature_integer(context, entry, scope, expression, what), what, expression.location);
}

}  // namespace weft::check
