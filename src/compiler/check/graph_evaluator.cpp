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
bool is_plannable(const graph::Exprs& exprs, const graph::Node& node) {
    const auto is_real = [&](Expr operand) { return is_float(exprs.type_of(operand)); };
    if (node.op == Op::Const || node.op == Op::Parameter || node.op == Op::Dimension) return true;
    if (!is_scalar(node.op) || node.op == Op::Popcount || node.op == Op::Bitcast) return false;
    if (node.op == Op::Cast && node.type == Type::F32) return is_half(exprs.type_of(node.operands[0]));
    return is_comparison(node.op) || (!is_float(node.type) && std::ranges::none_of(node.operands, is_real));
}

Expr plannable(EntryBuilder& entry, Expr expr, Location location, std::string_view what) {
    entry.require_shallow(expr, location);
    entry.for_each_part(expr, [&](const graph::Node& node) {
        if (is_plannable(entry.exprs, node)) return;
        fail(location, fmt::format("{} must be known before the run, and this one is not", what),
             "it may use integer arithmetic on dimensions, scalar parameters and constants, and compare float "
             "parameters with constants");
    });
    return expr;
}

}  // namespace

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
             "use literals, 'const's and the variables of 'const for'");
    }
    fail(location, fmt::format("this must be known before the run, but '{}' is {}", name, symbol.description()),
         "use dimensions, scalar parameters and constants");
}

Id GraphEvaluator::named_scalar(const Symbol& symbol, const ast::Expression& name) {
    if (allowed_ == Allowed::Constants || !symbol.is_graph_scalar()) {
        refuse_dependence(symbol_name(name).value_or(""), symbol, name.location);
    }
    return symbol.id;
}

Value GraphEvaluator::read(const ast::Expression& index) {
    const auto name = symbol_name(index.operands[0]);
    if (!name) fail(index.location, "only the name of an array can have subscripts here");
    const Symbol& symbol = symbol_named(*name, index.location);
    if (symbol.kind != Symbol::Kind::Table) {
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

std::optional<Id> GraphEvaluator::call_function(const Symbol& function, const Ids& arguments, Location location) {
    const ast::Routine& routine = *function.routine;
    if (!routine.result) return std::nullopt;
    if (!context_.functions.contains(&routine)) {
        context_.functions[&routine] = lower_function(context_, function, location);
    }
    const LoweredFunction& lowered = context_.functions.at(&routine);
    if (const auto expanded = expand_function(context_, entry_, lowered, arguments, location)) return expanded;

    const auto number = static_cast<uint32_t>(entry_.functions.size());
    const auto [found, added] = entry_.function_numbers.try_emplace(&routine, number);
    if (added) {
        ir::Kernel& code = entry_.functions.emplace_back(lowered.code);
        code.name = code_name("fn_" + routine.name.text, number);
        finish_body(code);
    }
    return exprs_.make({Op::Call, *routine.result, found->second, arguments, location});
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
