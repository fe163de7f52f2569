#include "compiler/check/evaluator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numbers>

#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Operator;
using Kind = Expression::Kind;

[[noreturn]] void refuse_as_scalar(const Expression& expression) {
    if (expression.kind == Kind::Slice) {
        fail(expression.location, "'..' cuts an array to a shape, and cannot read an element",
             "name the cut with 'let', or pass it to a pipeline, a kernel or a 'fn'");
    }
    fail(expression.location, "a string can only be the first argument of 'print'");
}

[[noreturn]] void refuse_outside_kernel(const Builtin& builtin, Location location) {
    fail(location,
         fmt::format("'{}' can be used only in the body of a kernel, and in the fns that it calls", builtin.name));
}

}  // namespace

void require_arguments(const Expression& call, size_t count, std::string_view usage) {
    if (call.operands.size() == count) return;
    fail(call.location,
         fmt::format("'{}' takes {} argument{}, not {}", call.text, count, count == 1 ? "" : "s", call.operands.size()),
         fmt::format("write '{}({})'", call.text, usage));
}

std::string parameter_names(const ast::Routine& routine) {
    std::string names;
    for (const ast::Parameter& parameter : routine.inputs) names += (names.empty() ? "" : ", ") + parameter.name.text;
    return names;
}

Value Evaluator::value(const Expression& expression) {
    Value result = any_value(expression);
    if (!result.is_tuple()) return result;
    if (expression.kind == Kind::List) {
        fail(expression.location, "a list is not a scalar",
             "give it a subscript, as in '[r, g, b][c]', or write 'const TAPS: f32[3] = [...];'");
    }
    fail(expression.location, fmt::format("this is a tuple of {}, not a scalar", result.items.size()),
         "take one item with '.0', name them with 'let (a, b) = ...;', or define a stage of each with "
         "'(a[i], b[i]) = ...;'");
}

Value Evaluator::any_value(const Expression& expression) {
    const Context::Step step(context_, expression.location);
    const Location at = expression.location;
    switch (expression.kind) {
        case Kind::Number: return {.location = at, .number = Number::parse(expression.text, at)};
        case Kind::Boolean: return {at, constant(Scalar::of_bool(expression.text == "true"))};
        case Kind::Name: return name(expression, expression.text);
        case Kind::Field: return field(expression);
        case Kind::Index:
            if (const auto member = symbol_name(expression)) return name(expression, *member);
            return is_list(expression.operands[0]) ? pick(expression) : read(expression);
        case Kind::List:
        case Kind::Tuple: return tuple(expression);
        case Kind::Block: return block(expression);
        case Kind::Call: return call_with_value(expression);
        case Kind::Unary: return unary(expression);
        case Kind::Chain: return chain(expression);
        case Kind::Pack:
            fail(at, fmt::format("'{}...' cannot stand here", expression.text),
                 "a pack stands in a shape, among subscripts or for ranges, where an input's shape has one");
        default: refuse_as_scalar(expression);
    }
}

Symbol* Evaluator::find(const std::string& name, Location use) {
    Symbol* symbol = scope_->find(name);
    if (symbol != nullptr && context_.resolve(*symbol, use).kind == Symbol::Kind::Broken) fail_quietly();
    return symbol;
}

std::string Evaluator::remedy_for_unknown(const std::string& name) const {
    if (name.ends_with(']')) return "a member of a family can be read only below its definition";
    std::vector<std::string_view> candidates = scope_->visible_names();
    for (const std::string_view builtin : builtin_names()) candidates.push_back(builtin);
    const std::string_view closest = closest_name(name, candidates);
    return closest.empty() ? "" : fmt::format("did you mean '{}'?", closest);
}

Symbol& Evaluator::symbol_named(const std::string& name, Location use) {
    if (Symbol* symbol = find(name, use)) return *symbol;
    if (find_builtin(name) != nullptr || language_type(name)) {
        const std::string remedy = remedy_for_unknown(name);
        fail(use, fmt::format("'{}' is a built-in, and cannot be used like this", name),
             remedy.starts_with("did") ? "" : remedy);
    }
    fail(use, fmt::format("'{}' is not defined", name), remedy_for_unknown(name));
}

std::string Evaluator::member_name(const std::string& family, const Expression& index) {
    std::string text;
    for (size_t i = 1; i < index.operands.size(); ++i) {
        const int64_t number = context_.constant_integer(index.operands[i], *scope_, "the number of a family's member");
        text += fmt::format("{}{}", i == 1 ? "" : ", ", number);
    }
    return fmt::format("{}[{}]", family, text);
}

std::optional<std::string> Evaluator::symbol_name(const Expression& expression) {
    if (expression.kind == Kind::Name) return expression.text;
    if (expression.kind != Kind::Index && expression.kind != Kind::Field) return std::nullopt;
    const auto owner = symbol_name(expression.operands[0]);
    const Symbol* symbol = owner ? scope_->find(*owner) : nullptr;
    if (symbol == nullptr) return std::nullopt;
    if (expression.kind == Kind::Index)
        return symbol->kind == Symbol::Kind::Family ? std::optional(member_name(*owner, expression)) : std::nullopt;
    for (uint32_t i = 0; symbol->kind == Symbol::Kind::Tuple && i < symbol->id; ++i) {
        if (expression.text == std::to_string(i)) return *owner + "." + expression.text;
    }
    return std::nullopt;
}

const Builtin* Evaluator::builtin_of(const Expression& expression) {
    if (expression.kind != Kind::Name && expression.kind != Kind::Call) return nullptr;
    // An entry is never part of an expression, so `pipeline sum` can still use the reduction.
    const Symbol* symbol = scope_->find(expression.text);
    return symbol == nullptr || symbol->kind == Symbol::Kind::Entry ? find_builtin(expression.text) : nullptr;
}

Value Evaluator::name(const Expression& expression, const std::string& text) {
    const Location at = expression.location;
    if (const Builtin* builtin = builtin_of(expression)) {
        if (builtin->kind == Builtin::Kind::Infinity) return {.location = at, .number = Number::of_real(HUGE_VALL)};
        if (builtin->kind == Builtin::Kind::NotANumber) return {.location = at, .number = Number::of_real(NAN)};
        if (builtin->kind == Builtin::Kind::Pi)
            return {.location = at, .number = Number::of_real(std::numbers::pi_v<long double>)};
        if (builtin->kind == Builtin::Kind::Thread) return {at, thread_value(*builtin, expression, std::nullopt)};
    }
    const Symbol& symbol = symbol_named(text, at);
    switch (symbol.kind) {
        case Symbol::Kind::Constant:
            return symbol.number ? Value{.location = at, .number = symbol.number} : Value{at, constant(symbol.scalar)};
        case Symbol::Kind::Tuple: {
            Value whole{at};
            const Expression item{Kind::Tuple, at, text};
            for (uint32_t i = 0; i < symbol.id; ++i) {
                const Context::Step step(context_, at);  // Named lists can nest without end.
                whole.items.push_back(name(item, fmt::format("{}.{}", text, i)));
            }
            return whole;
        }
        case Symbol::Kind::Local:
        case Symbol::Kind::Tile:
        case Symbol::Kind::Variable: return {at, named_scalar(symbol, expression)};
        default: break;
    }
    if (symbol.is_graph_scalar())
        return {.location = at, .id = named_scalar(symbol, expression), .stands_for = symbol.stands_for};
    fail(at, fmt::format("'{}' is {}, not a scalar", text, symbol.description()),
         symbol.routine != nullptr ? fmt::format("call it: '{}(...)'", text)
                                   : fmt::format("give it subscripts: '{}[...]'", text));
}

Value Evaluator::field(const Expression& expression) {
    const Expression& owner = expression.operands[0];
    if (std::isdigit(static_cast<unsigned char>(expression.text[0])) != 0) {
        const Values items = any_value(owner).items;
        for (size_t i = 0; i < items.size(); ++i) {
            if (expression.text == std::to_string(i)) return items[i];
        }
        fail(expression.location, items.empty() ? "this is not a tuple, so it has no items"
                                                : fmt::format("this tuple has the items 0 to {}, and no item {}",
                                                              items.size() - 1, expression.text));
    }
    const Builtin* builtin = owner.kind == Kind::Name ? builtin_of(owner) : nullptr;
    if (builtin == nullptr || builtin->kind != Builtin::Kind::Thread) {
        if (owner.kind == Kind::Name) symbol_named(owner.text, owner.location);
        fail(expression.location, fmt::format("this has no field '{}'", expression.text),
             "only 'global_id', 'local_id', 'group_id', 'group_size' and 'grid_size' have fields; a tuple has '.0' "
             "and so on, and an array's extents are named in the signature");
    }
    const size_t axis = expression.text.size() == 1 ? std::string_view("xyz").find(expression.text) : 3;
    if (axis >= 3) {
        fail(expression.location, fmt::format("'{}' has no field '{}'", owner.text, expression.text),
             "the fields are 'x', 'y' and 'z'");
    }
    return {expression.location, thread_value(*builtin, owner, static_cast<uint32_t>(axis))};
}

void Evaluator::require_rank(const Expression& index, std::string_view array, size_t rank) {
    const size_t count = index.operands.size() - 1;
    if (count == rank) return;
    fail(index.location,
         fmt::format("'{}' has {} {}, but here it has {} subscript{}", array, rank, rank == 1 ? "axis" : "axes", count,
                     count == 1 ? "" : "s"),
         rank > count && count > 0 ? "put all subscripts in one pair of brackets: 'a[y, x]'" : "");
}

Ids Evaluator::subscripts(const Expression& index, std::string_view array, size_t rank) {
    require_rank(index, array, rank);
    Ids ids;
    for (size_t axis = 0; axis < rank; ++axis) ids.push_back(integer(value(index.operands[axis + 1]), "a subscript"));
    return ids;
}

Value Evaluator::unary(const Expression& expression) {
    const Operator which = expression.operators[0].which;
    const Value operand = value(expression.operands[0]);
    const Type type = likely_type(operand);
    if (which == Operator::LogicalNot && type != Type::Bool) {
        fail(expression.location, fmt::format("'!' takes a bool, not {}", name_of(type)),
             "'~' flips an integer's bits, and '== 0' tests a number");
    }
    if (which == Operator::Complement && type == Type::Bool) {
        fail(expression.location, "'~' takes integers, not bool", "'!' negates a bool");
    }
    return apply(info_of(which).op, {operand}, {info_of(which).spelling, expression.location});
}

Value Evaluator::binary(ast::OperatorUse use, const Value& left, const Value& right) {
    const ast::OperatorInfo& info = info_of(use.which);
    Value result =
        apply(info.op, info.swapped ? Values{right, left} : Values{left, right}, {info.spelling, use.location});
    result.location = left.location;
    return result;
}

Value Evaluator::value_where(Id /*condition*/, bool /*outcome*/, const Expression& expression) {
    return any_value(expression);
}

Id Evaluator::logical(Op op, Id left, const Expression& right) {
    const Value outcome = value_where(left, op == Op::And, right);
    if (outcome.is_tuple()) fail(right.location, "a condition must be bool, but this is a tuple");
    const Id second = convert(outcome, Type::Bool, "a condition");
    return emit(op, Type::Bool, {left, second}, right.location);
}

Value Evaluator::chain(const Expression& expression) {
    Value result = value(expression.operands[0]);
    for (size_t i = 0; i < expression.operators.size(); ++i) {
        const ast::OperatorUse use = expression.operators[i];
        const Expression& right = expression.operands[i + 1];
        if (use.which == Operator::LogicalAnd || use.which == Operator::LogicalOr) {
            const Id left = convert(result, Type::Bool, "a condition");
            result = {result.location, logical(info_of(use.which).op, left, right)};
        } else {
            result = binary(use, result, value(right));
        }
    }
    return result;
}

Value Evaluator::call_with_value(const Expression& expression) {
    if (auto result = call(expression)) return *std::move(result);
    fail(expression.location, fmt::format("'{}' gives no value", expression.text), "call it as a statement");
}

std::optional<Value> Evaluator::call(const Expression& call) {
    const Builtin* builtin = builtin_of(call);
    if (builtin != nullptr && builtin->kind == Builtin::Kind::Reduction) return reduction(call);
    if (builtin != nullptr && !call.ranges.empty() && (builtin->name == "min" || builtin->name == "max")) {
        return reduction(call);
    }
    const auto type = type_named_here(call.text);
    if (builtin == nullptr && !type) return call_user(symbol_named(call.text, call.location), call);
    if (!call.ranges.empty()) {
        fail(call.location, fmt::format("'{}' is not a reduction", call.text),
             "the reductions are sum, product, min, max, any, all, argmin, argmax, median and nth");
    }
    if (type) {
        require_arguments(call, 1, "x");
        return cast(value(call.operands[0]), *type, call.location);
    }
    if (builtin->arguments != 0) require_arguments(call, builtin->arguments, builtin->usage);
    if (!builtin->is_cooperative()) return call_builtin(*builtin, call);
    const auto result = cooperate(*builtin, call);
    return result ? std::optional(Value{call.location, *result}) : std::nullopt;
}

std::optional<Value> Evaluator::call_user(const Symbol& callee, const Expression& call) {
    if (callee.kind == Symbol::Kind::Entry) {
        fail(call.location, fmt::format("'{}' is {}, so it cannot be called here", call.text, callee.description()),
             fmt::format("a pipeline can call it in a statement of its own: 'let result = {}(...);'", call.text));
    }
    if (callee.kind != Symbol::Kind::Function || !call.ranges.empty()) {
        const bool hides = find_builtin(call.text) != nullptr || language_type(call.text);
        fail(call.location,
             fmt::format("'{}' is {}, not a {}", call.text, callee.description(),
                         call.ranges.empty() ? "function" : "reduction"),
             hides ? fmt::format("the name on line {} hides the built-in: rename it", callee.location.line)
                   : std::string(callee.is_array() ? "subscripts go in square brackets" : ""));
    }
    const FunctionCall bound = bind_call(callee, call);
    const std::optional<ast::TypeName>& declared = callee.routine->result;
    Value whole{call.location};
    for (const Id result : call_function(bound)) {
        const std::string& generic =
            (declared->items.empty() ? *declared : declared->items[whole.items.size()]).generic;
        Value& item = whole.items.emplace_back(Value{call.location, result});
        const auto narrow = bound.narrow.find(generic);
        if (narrow != bound.narrow.end() && type_of(result) == type_of_sum(narrow->second))
            item.stands_for = narrow->second;
    }
    if (whole.items.size() < 2) return whole.items.empty() ? std::nullopt : std::optional(whole.items[0]);
    return whole;
}

std::optional<Type> Evaluator::type_named_here(const std::string& name) {
    const Symbol* symbol = scope_->find(name);
    if (symbol == nullptr) return language_type(name);
    return symbol->kind == Symbol::Kind::TypeName ? std::optional(symbol->scalar.type) : std::nullopt;
}

Type Evaluator::type_argument(const Expression& argument) {
    const auto type = argument.kind != Kind::Name    ? std::nullopt
                      : language_type(argument.text) ? language_type(argument.text)
                                                     : type_named_here(argument.text);
    if (!type) fail(argument.location, "expected a type here, such as 'u8'");
    return *type;
}

namespace {

Scalar fact_about(Type type, std::string_view which) {
    if (which == "lowest" || which == "highest")
        return which == "lowest" ? Scalar::lowest(type) : Scalar::highest(type);
    return Scalar::of_bool(is_float(type) || (which == "is_signed" && is_signed(type)));
}

}  // namespace

Value Evaluator::call_builtin(const Builtin& builtin, const Expression& call) {
    const Site site = {builtin.name, call.location};
    const auto& operands = call.operands;
    switch (builtin.kind) {
        case Builtin::Kind::Saturate: return saturate(value(operands[0]), type_argument(operands[1]), call.location);
        case Builtin::Kind::Bitcast: return bitcast(value(operands[0]), type_argument(operands[1]), call.location);
        case Builtin::Kind::OfType:
            return {call.location, constant(fact_about(type_argument(operands[0]), builtin.name))};
        case Builtin::Kind::Extend:
            fail(call.location, fmt::format("'{}' gives an array, not a scalar", call.text),
                 fmt::format("a pipeline can name it: 'let img = {}(...);'", call.text));
        case Builtin::Kind::Infinity:
        case Builtin::Kind::NotANumber:
        case Builtin::Kind::Pi:
        case Builtin::Kind::Thread:
            fail(call.location, fmt::format("'{}' is not a function", call.text), "leave out the parentheses");
        default: break;
    }
    if (builtin.arguments == 0 && operands.size() < 2) require_arguments(call, 2, builtin.usage);
    Values arguments;
    for (const Expression& operand : operands) {
        const bool is_arm = builtin.kind == Builtin::Kind::Select && !arguments.empty();
        arguments.push_back(
            is_arm ? value_where(convert(arguments[0], Type::Bool, "a condition"), arguments.size() == 1, operand)
                   : value(operand));
    }
    Value result = arithmetic_builtin(builtin, arguments, site);
    result.location = call.location;
    return result;
}

Value Evaluator::arithmetic_builtin(const Builtin& builtin, const Values& arguments, Site site) {
    const auto two = [&](Op op, const Value& a, const Value& b) { return apply(op, {a, b}, site); };
    switch (builtin.kind) {
        case Builtin::Kind::Select:
            return choose(convert(arguments[0], Type::Bool, "a condition"), arguments[1], arguments[2], site);
        case Builtin::Kind::Fraction: return two(Op::Sub, arguments[0], apply(Op::Floor, arguments, site));
        case Builtin::Kind::Distance:
            if (is_float(likely_type(arguments[0])) || is_float(likely_type(arguments[1])))
                return apply(Op::Abs, {two(Op::Sub, arguments[0], arguments[1])}, site);
            return two(Op::Sub, two(Op::Max, arguments[0], arguments[1]), two(Op::Min, arguments[0], arguments[1]));
        case Builtin::Kind::Sign: {
            const auto number = [&](int n) {
                return Value{.location = site.location, .number = Number::of_integer(n)};
            };
            const Value& x = arguments[0];
            if (is_integer(likely_type(x))) {
                const Value capped = two(Op::Min, x, number(1));
                return is_signed(likely_type(x)) ? two(Op::Max, capped, number(-1)) : capped;
            }
            const Value not_above = select(typed(two(Op::Lt, x, number(0))), number(-1), x, site);
            return select(typed(two(Op::Lt, number(0), x)), number(1), not_above, site);
        }
        case Builtin::Kind::Clamp: return two(Op::Min, two(Op::Max, arguments[0], arguments[1]), arguments[2]);
        case Builtin::Kind::Lerp: {
            for (const Value& argument : arguments) {
                if (!argument.is_typed() || is_float(type_of(argument.id))) continue;
                fail(argument.location, fmt::format("'lerp' takes floats, not {}", name_of(type_of(argument.id))),
                     "cast first: 'f32(...)'");
            }
            return two(Op::Add, arguments[0], two(Op::Mul, two(Op::Sub, arguments[1], arguments[0]), arguments[2]));
        }
        case Builtin::Kind::IsFinite:
            return apply(Op::Not, {two(Op::Or, apply(Op::IsNan, arguments, site), apply(Op::IsInf, arguments, site))},
                         site);
        default: break;
    }
    if (arguments.size() == 1) return apply(builtin.op, arguments, site);
    Value result = arguments[0];
    for (size_t i = 1; i < arguments.size(); ++i) result = two(builtin.op, result, arguments[i]);
    return result;
}

Value Evaluator::reduction(const Expression& call) {
    fail(call.location, fmt::format("a reduction such as '{}' can stand only in the body of a pipeline", call.text),
         "write it in the pipeline, where its term may call a 'fn'; a kernel uses a 'var' and a 'for' loop");
}

Id Evaluator::thread_value(const Builtin& builtin, const Expression& name, std::optional<uint32_t> /*axis*/) {
    refuse_outside_kernel(builtin, name.location);
}

std::optional<Id> Evaluator::cooperate(const Builtin& builtin, const Expression& call) {
    refuse_outside_kernel(builtin, call.location);
}

}  // namespace weft::check
