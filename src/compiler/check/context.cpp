#include "compiler/check/context.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/limits.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

/// Evaluates constant expressions, in a graph of its own.
class ConstantEvaluator {
  public:
    ConstantEvaluator(Context& context, Scope& scope) : evaluator_(context, scratch_, scope, Allowed::Constants) {}

    Symbol evaluate(const ast::Expression& expression, std::optional<Type> type, std::string_view what) {
        const Value value = evaluator_.value(expression);
        if (value.number && !type) return {.number = value.number};
        const auto known = scratch_.exprs.constant_of(type ? evaluator_.convert(value, *type, what)  //
                                                           : evaluator_.typed(value));
        if (!known) fail(expression.location, fmt::format("{} cannot be computed at compile time", what));
        return {.scalar = *known};
    }

  private:
    EntryBuilder scratch_;
    GraphEvaluator evaluator_;
};

}  // namespace

Context::Step::Step(Context& context, Location location) : context_(context) {
    if (context.depth_ == kMaxDepth) {
        fail(location, fmt::format("the program nests more than {} levels deep here, counting calls", kMaxDepth),
             "flatten the calls, branches or constants that lead here");
    }
    if (++context.steps_ > kMaxSteps) {
        fail(location, fmt::format("the program is too large: unrolled and inlined, it passes {} steps", kMaxSteps),
             "use a loop or a reduction in place of 'const for' or repeated calls");
    }
    ++context.depth_;
}

Context::Activation::Activation(Context& context, const ast::Routine& routine, Location call) : context_(context) {
    std::string cycle;
    for (auto at = std::ranges::find(context.active_, &routine); at != context.active_.end(); ++at) {
        cycle += (*at)->name.text + " -> ";
    }
    if (!cycle.empty()) {
        fail(call, fmt::format("recursion is not allowed: {}{}", cycle, routine.name.text), "write a loop instead");
    }
    context.active_.push_back(&routine);
}

Symbol& Context::resolve(Symbol& symbol, Location use) {
    if (symbol.kind != Symbol::Kind::Unresolved) return symbol;
    if (!symbol.defined) fail(use, fmt::format("'{}' depends on itself", symbol.definition->targets[0].text));
    symbol.defined = false;
    symbol = constant(*symbol.definition, *symbol.home);
    return symbol;
}

Symbol Context::constant(const ast::Statement& statement, Scope& scope) {
    const Step step(*this, statement.location);
    const ast::Expression& name = statement.targets[0];
    const std::string what = fmt::format("'{}'", name.text);
    const auto& type = statement.type;
    const auto evaluator = std::make_unique<ConstantEvaluator>(*this, scope);
    if (!type || !type->shape) {
        Symbol symbol = evaluator->evaluate(*statement.value, type ? std::optional(type->element) : std::nullopt, what);
        symbol.location = name.location;
        return symbol;
    }
    Table table{name.text, type->element, constant_shape(*type->shape, scope), {}, name.location};
    for (const ast::Expression* element : list_elements(*statement.value, table.shape)) {
        table.data.push_back(evaluator->evaluate(*element, table.type, what).scalar.bits);
    }
    return {.kind = Symbol::Kind::Table, .location = name.location, .table = &tables_.emplace_back(std::move(table))};
}

int64_t Context::constant_integer(const ast::Expression& expression, Scope& scope, std::string_view what) {
    const Symbol known = std::make_unique<ConstantEvaluator>(*this, scope)->evaluate(expression, std::nullopt, what);
    if (known.number ? known.number->is_float : !is_integer(known.scalar.type)) {
        fail(expression.location, fmt::format("{} must be an integer", what));
    }
    const Number number = known.number.value_or(Number::of_scalar(known.scalar));
    const auto narrow = number.to(Type::I32);
    if (!narrow) fail(expression.location, fmt::format("{} is {}, which does not fit i32", what, number.to_string()));
    return narrow->as_int();
}

std::vector<int32_t> Context::constant_shape(const std::vector<ast::Quoted>& shape, Scope& scope) {
    std::vector<int32_t> extents;
    for (const ast::Quoted& extent : shape) {
        const int64_t value = constant_integer(extent.expression, scope, "this extent");
        if (value < 0) fail(extent.expression.location, fmt::format("this extent is negative: {}", value));
        extents.push_back(static_cast<int32_t>(value));
    }
    return extents;
}

void Context::unroll(const ast::Range& range, Scope*& scope, FunctionRef<void()> body) {
    const int64_t begin = constant_integer(range.begin, *scope, "the start of a 'const for'");
    const int64_t end = constant_integer(range.end, *scope, "the end of a 'const for'");
    const int64_t stride = range.step ? constant_integer(*range.step, *scope, "the step of a 'const for'") : 1;
    if (stride <= 0) fail(range.step->location, "a step must be positive", "'rev(a..b)' runs backwards");
    if (end - begin > kMaxUnrolled * stride) {
        fail(range.end.location, fmt::format("a 'const for' is unrolled at most {} times", kMaxUnrolled),
             "use a loop or a reduction");
    }
    for (int64_t i = begin; i < end; i += stride) {
        const Step step(*this, range.variable.location);
        const InnerScope inner(scope);
        const Number value = Number::of_integer(range.reversed ? begin + end - 1 - i : i);
        scope->bind(range.variable.text, {.location = range.variable.location, .number = value});
        body();
    }
}

std::vector<const ast::Expression*> list_elements(const ast::Expression& list, std::span<const int32_t> shape) {
    const bool is_list = list.kind == ast::Expression::Kind::List;
    if (shape.empty()) {
        if (is_list) fail(list.location, "expected one element here, not a list");
        return {&list};
    }
    if (!is_list) fail(list.location, fmt::format("expected a list of {} here", shape[0]), "write '[a, b, ...]'");
    if (list.operands.size() != static_cast<size_t>(shape[0])) {
        fail(list.location,
             fmt::format("this list has {} items, but the type says {}", list.operands.size(), shape[0]));
    }
    std::vector<const ast::Expression*> elements;
    for (const ast::Expression& item : list.operands) {
        for (const ast::Expression* element : list_elements(item, shape.subspan(1))) elements.push_back(element);
    }
    return elements;
}

}  // namespace weft::check
