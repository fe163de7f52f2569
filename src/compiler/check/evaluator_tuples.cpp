// The evaluator's tuples, lists and blocks.
#include <fmt/core.h>

#include "compiler/check/evaluator.h"
#include "compiler/check/limits.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using Kind = Expression::Kind;

std::string count_of(const Value& value) {
    return value.is_tuple() ? fmt::format("a tuple of {}", value.items.size()) : "a scalar";
}

size_t scalars_in(const Value& value) {
    size_t count = value.is_tuple() ? 0 : 1;
    for (const Value& item : value.items) count += scalars_in(item);
    return count;
}

}  // namespace

Value Evaluator::tuple(const Expression& expression) {
    Value whole{expression.location};
    size_t scalars = 0;
    const auto add = [&](const Expression& item) {
        scalars += scalars_in(whole.items.emplace_back(expression.kind == Kind::List ? any_value(item) : value(item)));
        if (scalars <= kMaxListItems) return;
        fail(expression.location,
             fmt::format("a tuple, or a list that is an expression, has at most {} items in all", kMaxListItems),
             "use a 'const' table");
    };
    if (expression.ranges.empty()) {
        for (const Expression& item : expression.operands) add(item);
    } else {
        context_.unroll_list(expression, scope_, [&] { add(expression.operands[0]); });
    }
    if (whole.items.empty()) fail(expression.location, "a list that is an expression cannot be empty");
    return whole;
}

Value Evaluator::block(const Expression& expression) {
    const InnerScope inner(scope_);
    for (const ast::Statement& statement : expression.statements) name_in_block(statement);
    return any_value(expression.operands[0]);
}

bool Evaluator::is_list(const Expression& expression) {
    if (const auto name = symbol_name(expression)) {
        const Symbol* symbol = scope_->find(*name);
        return symbol != nullptr && symbol->kind == Symbol::Kind::Tuple;
    }
    if (expression.kind == Kind::Call)
        return scope_->find(expression.text) != nullptr && builtin_of(expression) == nullptr;
    return expression.kind >= Kind::List || (expression.kind == Kind::Index && is_list(expression.operands[0]));
}

Value Evaluator::choose(Id condition, const Value& then, const Value& otherwise, Site site) {
    if (then.items.size() != otherwise.items.size())
        fail(site.location, fmt::format("'{}' mixes {} and {}", site.spelling, count_of(then), count_of(otherwise)));
    if (!then.is_tuple()) return select(condition, then, otherwise, site);
    Value whole{site.location};
    for (size_t i = 0; i < then.items.size(); ++i)
        whole.items.push_back(choose(condition, then.items[i], otherwise.items[i], site));
    return whole;
}

/// `position` counts from 1, and `first` is that of the first item.
Value Evaluator::pick_between(Id position, std::span<const Value> items, int64_t first, Location location) {
    if (items.size() == 1) return items[0];
    const size_t half = items.size() / 2;
    const int64_t middle = first + static_cast<int64_t>(half);
    const Id is_before = emit(Op::Lt, Type::Bool, {position, constant(Scalar::of_int(Type::I32, middle))}, location);
    return choose(is_before, pick_between(position, items.first(half), first, location),
                  pick_between(position, items.subspan(half), middle, location), {"[...]", location});
}

Value Evaluator::pick(const Expression& index) {
    Value result = any_value(index.operands[0]);
    for (const Expression& subscript : std::span(index.operands).subspan(1)) {
        if (!result.is_tuple()) fail(subscript.location, "this is a scalar, and takes no subscript");
        const Id place = integer(value(subscript), "a subscript");
        const Values items = std::move(result.items);
        const auto known = constant_of(place);
        // Only an untyped constant is sure to be used.
        if (known && known->bits >= items.size() && subscript.kind == Kind::Number)
            fail(subscript.location,
                 fmt::format("this list has {} items, and no item {}", items.size(), known->to_string()));
        const Id position = table_element(context_.list_positions(items.size()), place, subscript.location);
        result = pick_between(position, items, 1, index.location);
        // A kernel's load outside the table gives 0, and so does the list.
        if (!result.is_tuple() && likely_type(result) != Type::Bool && !constant_of(position)) {
            const Id is_inside =
                emit(Op::Lt, Type::Bool, {constant(Scalar::of_int(Type::I32, 0)), position}, index.location);
            result = select(is_inside, result, {.location = index.location, .number = Number::of_integer(0)},
                            {"[...]", index.location});
        }
    }
    return result;
}

Value Evaluator::conform(const Value& value, const ast::TypeName& name, Scope& home, std::string_view what) {
    if (value.items.size() != name.items.size()) {
        const std::string wanted = name.items.empty() ? "a scalar" : fmt::format("a tuple of {}", name.items.size());
        fail(value.location, fmt::format("{} must be {}, but this is {}", what, wanted, count_of(value)));
    }
    if (!value.is_tuple()) return {value.location, convert(value, element_type(name, home), what)};
    Value whole{value.location};
    for (size_t i = 0; i < name.items.size(); ++i)
        whole.items.push_back(conform(value.items[i], name.items[i], home, fmt::format("item {} of {}", i, what)));
    return whole;
}

Value Evaluator::declared_value(const ast::Statement& statement) {
    if (statement.value && !statement.type) return any_value(*statement.value);
    const Value zero = {.location = statement.location, .number = Number::of_integer(0)};
    const auto zero_of = [&](const ast::TypeName& name) {
        return cast(zero, element_type(name, *scope_), zero.location);
    };
    Value given = statement.value                 ? any_value(*statement.value)
                  : statement.type->items.empty() ? zero_of(*statement.type)
                                                  : Value{zero.location};
    for (size_t i = 0; !statement.value && i < statement.type->items.size(); ++i)
        given.items.push_back(zero_of(statement.type->items[i]));
    return conform(given, *statement.type, *scope_,
                   fmt::format("'{}'", symbol_name(statement.targets[0]).value_or("this")));
}

Values Evaluator::share_out(const Value& value, size_t targets, Location location) {
    if (targets == 1) return {value};
    if (value.items.size() == targets) return value.items;
    fail(location, fmt::format("this statement has {} targets, but its value is {}", targets, count_of(value)),
         "write a tuple with an item for each: '(a, b)'");
}

Values Evaluator::assigned_scalars(const ast::Statement& statement, size_t targets) {
    if (targets == 1) return {value(*statement.value)};
    Values items = share_out(any_value(*statement.value), targets, statement.location);
    for (const Value& item : items) {
        if (item.is_tuple()) fail(item.location, "this is a list, not a scalar");
    }
    return items;
}

void Evaluator::bind_items(const ast::Name& name, const Value& value, Scope& home,
                           FunctionRef<void(const ast::Name&, const Value&)> bind) {
    if (!value.is_tuple()) return bind(name, value);
    home.bind(name.text, {Symbol::Kind::Tuple, name.location, static_cast<uint32_t>(value.items.size())});
    for (size_t i = 0; i < value.items.size(); ++i)
        bind_items({fmt::format("{}.{}", name.text, i), name.location}, value.items[i], home, bind);
}

std::vector<Expression> Evaluator::scalar_targets(const ast::Statement& statement) {
    std::vector<Expression> targets;
    for (const Expression& target : statement.targets) {
        const auto name = target.kind == Kind::Index ? std::nullopt : symbol_name(target);
        const Symbol* symbol = name ? find(*name, target.location) : nullptr;
        if (symbol == nullptr || symbol->kind != Symbol::Kind::Tuple || statement.targets.size() > 1) {
            targets.push_back(name ? Expression{Kind::Name, target.location, *name} : target);
            continue;
        }
        for (uint32_t i = 0; i < symbol->id; ++i)
            targets.push_back({Kind::Name, target.location, fmt::format("{}.{}", *name, i)});
    }
    return targets;
}

std::vector<std::pair<std::string, Symbol*>> Evaluator::symbols_under(const std::string& root) {
    Symbol* own = scope_->find(root);
    if (own == nullptr) return {};
    if (own->kind != Symbol::Kind::Tuple && own->kind != Symbol::Kind::Family) return {{root, own}};
    std::map<std::string, Symbol*> found;
    for (const std::string_view name : scope_->visible_names()) {
        if (name.starts_with(root + (own->kind == Symbol::Kind::Tuple ? "." : "[")))
            found.emplace(name, scope_->find(name));
    }
    return {found.begin(), found.end()};
}

}  // namespace weft::check
