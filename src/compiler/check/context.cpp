#include "compiler/check/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/limits.h"
#include "compiler/syntax/axis_packs.h"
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

void require_list(const ast::Expression& list, int32_t count) {
    if (list.kind != ast::Expression::Kind::List)
        fail(list.location, fmt::format("expected a list of {} here", count), "write '[a, b, ...]'");
    if (list.operands.size() != static_cast<size_t>(count))
        fail(list.location, fmt::format("this list has {} items, but the type says {}", list.operands.size(), count));
}

graph::Stored stored_array(const ast::Expression& call, const std::vector<int32_t>& shape, const Sources& sources) {
    if (call.operands.size() != 2 || !call.ranges.empty() ||
        std::ranges::count(call.operands, ast::Expression::Kind::String, &ast::Expression::kind) != 2) {
        fail(call.location, "'load' takes a file and the name of an array in it, both in quotes",
             R"(write 'load("weights.safetensors", "name")')");
    }
    const std::filesystem::path folder = std::filesystem::path(sources.files[call.location.file].path).parent_path();
    graph::Stored stored{(folder / call.operands[0].text).lexically_normal().string(),
                         call.operands[1].text,
                         {shape.begin(), shape.end()},
                         std::vector<uint32_t>(shape.size())};
    std::iota(stored.axes.begin(), stored.axes.end(), 0);
    return stored;
}

}  // namespace

Context::Step::Step(Context& context, Location location) : context_(context) {
    if (context.depth_ == kMaxDepth) {
        fail(location, fmt::format("the program nests more than {} levels deep here, counting calls", kMaxDepth),
             "flatten the calls, branches or constants that lead here");
    }
    context.spend(1, location);
    ++context.depth_;
}

void Context::spend(size_t steps, Location location) {
    steps_ += static_cast<uint32_t>(steps);
    program_steps_ += static_cast<uint32_t>(steps);
    if (steps_ > kMaxSteps) {
        fail(location, fmt::format("the program is too large: unrolled and inlined, it passes {} steps", kMaxSteps),
             "use a loop or a reduction in place of 'const for' or repeated calls");
    }
    if (program_steps_ > kMaxProgramSteps) {
        fail(location,
             fmt::format("the program is too large: its declarations pass {} steps together", kMaxProgramSteps),
             "pass large tables as input arrays, or split the file");
    }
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
    const Symbol unresolved = symbol;
    if (attempt([&] { symbol = constant(*unresolved.definition, *unresolved.home); })) return symbol;
    symbol.kind = Symbol::Kind::Broken;
    return symbol;
}

Symbol Context::constant(const ast::Statement& statement, Scope& scope) {
    const Step step(*this, statement.location);
    const ast::Expression& name = statement.targets[0];
    const std::string what = fmt::format("'{}'", name.text);
    const auto& type = statement.type;
    if (!type || !type->shape) {
        Symbol symbol =
            std::make_unique<ConstantEvaluator>(*this, scope)
                ->evaluate(*statement.value, type ? std::optional(element_type(*type, scope)) : std::nullopt, what);
        symbol.location = name.location;
        return symbol;
    }
    Table table{name.text, element_type(*type, scope), constant_shape(*type->shape, scope), {}, name.location};
    if (statement.value->kind == ast::Expression::Kind::Call && statement.value->text == "load") {
        table.stored = stored_array(*statement.value, table.shape, sources);
    } else {
        fill_table(*statement.value, table.shape, &scope, table);
    }
    return {.kind = Symbol::Kind::Table, .location = name.location, .table = &tables_.emplace_back(std::move(table))};
}

void Context::fill_table(const ast::Expression& list, std::span<const int32_t> shape, Scope* scope, Table& table) {
    if (shape.empty()) {
        const ast::Expression& element = *list_elements(list, shape)[0];
        const uint32_t before = steps_;
        const Symbol known = std::make_unique<ConstantEvaluator>(*this, *scope)
                                 ->evaluate(element, table.type, fmt::format("'{}'", table.name));
        steps_ = before;  // An item leaves only its value.
        table.data.push_back(known.scalar.bits);
        return;
    }
    if (list.kind != ast::Expression::Kind::List || list.ranges.empty()) {
        require_list(list, shape[0]);
        for (const ast::Expression& item : list.operands) fill_table(item, shape.subspan(1), scope, table);
        return;
    }
    // Several ranges fill as many axes, unless the items are lists that leave fewer.
    size_t inner = 0;
    for (const ast::Expression* item = list.operands.data(); item != nullptr && item->kind == list.kind;
         item = item->operands.data())
        inner += std::max<size_t>(item->ranges.size(), 1);
    const size_t axes = shape.size() > inner ? std::min(shape.size() - inner, list.ranges.size()) : 1;
    int64_t wanted = 1;
    for (const int32_t extent : shape.first(axes)) wanted = std::min<int64_t>(wanted * extent, INT32_MAX);
    int64_t count = 0;
    unroll_list(list, scope, [&] {
        fill_table(list.operands[0], shape.subspan(axes), scope, table);
        ++count;
    });
    if (count != wanted)
        fail(list.location, fmt::format("this list has {} items, but the type says {}", count, wanted));
}

void Context::unroll_list(const ast::Expression& list, Scope*& scope, FunctionRef<void()> visit) {
    const auto nest = [&](const auto& self, size_t level) -> void {
        if (level == list.ranges.size()) return visit();
        const ast::Range& range = list.ranges[level];
        unroll(range, scope, [&] {
            if (!range.filter ||
                ConstantEvaluator(*this, *scope).evaluate(*range.filter, Type::Bool, "a list's filter").scalar.bits !=
                    0)
                self(self, level + 1);
        });
    };
    nest(nest, 0);
}

const Table& Context::list_positions(size_t count) {
    const auto [found, is_new] =
        list_positions_.try_emplace(count, Table{"[...]", Type::I32, {static_cast<int32_t>(count)}});
    for (size_t i = 1; is_new && i <= count; ++i) found->second.data.push_back(i);
    return found->second;
}

bool Context::is_exhausted() const {
    return steps_ > kMaxSteps || program_steps_ > kMaxProgramSteps || mistakes > 50 * kMaxErrors;
}

void Context::note(const Error& error) {
    ++mistakes;
    const auto is_same = [&](const Error& other) {
        return (other.message == error.message && other.remedy == error.remedy) ||
               (other.location.file == error.location.file && other.location.line == error.location.line &&
                other.location.column == error.location.column);
    };
    if (!error.message.empty() && errors.size() < kMaxErrors && std::ranges::none_of(errors, is_same))
        errors.push_back(error);
}

Symbol Context::with_pack(Symbol declaration, size_t count) {
    const std::pair key(declaration.routine, count);
    if (!spelt_out_.contains(key)) spelt_out_.emplace(key, syntax::spell_out_pack(*declaration.routine, count));
    declaration.routine = &spelt_out_.at(key);
    return declaration;
}

bool Context::attempt(FunctionRef<void()> work) {
    try {
        work();
        return true;
    } catch (const Error& error) {
        note(error);
        if (is_exhausted()) fail_quietly();
        return false;
    }
}

void fail_quietly() { throw Error(); }

void mark_broken(const ast::Statement& statement, Scope& visible, Scope& home) {
    for (const ast::Expression& target : statement.targets) {
        const ast::Expression* root = &target;
        while (!root->operands.empty()) root = root->operands.data();
        Symbol* known = visible.find(root->text);
        const bool is_assignment = statement.kind == ast::Statement::Kind::Assign;
        if (known != nullptr && is_assignment && (!known->defined || known->kind == Symbol::Kind::Family)) {
            known->kind = Symbol::Kind::Broken;
        } else if (known == nullptr || !is_assignment) {
            (is_assignment || root != &target ? home : visible)
                .bind(root->text, {Symbol::Kind::Broken, root->location});
        }
    }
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
        fail(range.end.location,
             fmt::format("a 'const for', or the range of a list, is unrolled at most {} times", kMaxUnrolled),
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
    if (!list.ranges.empty())
        fail(list.location, "only a 'const' table can be computed by a range",
             "declare it 'const', or fill it in a 'for' loop");
    require_list(list, shape[0]);
    std::vector<const ast::Expression*> elements;
    for (const ast::Expression& item : list.operands) {
        for (const ast::Expression* element : list_elements(item, shape.subspan(1))) elements.push_back(element);
    }
    return elements;
}

}  // namespace weft::check
