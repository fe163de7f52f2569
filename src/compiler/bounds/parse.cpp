#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include <deque>
#include "compiler/bounds/loops.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/bounds/text.h"
#include "compiler/bounds/validate.h"

namespace weft {
namespace {

/// An expression, or a number that has yet to get a type from its use.
struct Value {
    Expr expr = 0;
    std::string_view number;
};

template <typename Names>
std::optional<size_t> position_in(const Names& names, std::string_view word) {
    const auto found = std::ranges::find(names, word);
    return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

/// Throws an `Error` at the first thing that does not fit.
class Parser {
  public:
    Parser(std::string_view text, Pipeline& pipeline)
        : text_(text), rest_(text), pipeline_(pipeline), algebra_(pipeline.algebra), entry_(pipeline.entry) {}

    void run() {
        skip_lines();
        while (position_in(kRoleNames, peek_word())) parameter();
        is_in_signature_ = false;
        while (!rest_.empty()) stage();
        for (const auto& [parameter, name] : results_) {
            if (!stages_.contains(name)) fail(fmt::format("the stage '{}'", name));
            entry_.parameters[parameter].result = stages_[name];
            for (StageId id = stages_[name];; id = pipeline_.stage(id).source) {
                pipeline_.stage(id).shape = shape_of(parameter);
                if (!is_in_place(pipeline_.stage(id))) break;
            }
        }
    }

  private:
    [[noreturn]] void fail(std::string_view wanted) const {
        const auto line = static_cast<uint32_t>(std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n'));
        throw Error{fmt::format("expected {}, not '{}'", wanted, rest_.substr(0, rest_.find('\n'))),
                    {.line = line + 1}};
    }

    std::string_view take(size_t count) {
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', taken.size()), rest_.size()));
        return taken;
    }

    bool accept(std::string_view mark) { return rest_.starts_with(mark) && !take(mark.size()).empty(); }

    void expect(std::string_view mark) {
        if (!accept(mark)) fail(fmt::format("'{}'", mark));
    }

    void skip_lines() {
        while (accept("\n") || (rest_.starts_with("//") && !take(rest_.find('\n')).empty())) {
        }
    }

    std::string_view peek_word() const { return rest_.substr(0, rest_.find_first_of(" \n,:.()[]")); }
    bool accept_word(std::string_view word) { return peek_word() == word && accept(word); }

    /// Takes the next word, which `found` was looked up by.
    template <typename T>
    T known(std::optional<T> found, std::string_view wanted) {
        if (!found) fail(wanted);
        take(peek_word().size());
        return *found;
    }

    Type type() { return known(type_named(peek_word()), "a type"); }

    void list(std::string_view end, FunctionRef<void()> item) {
        for (bool is_first = true; !accept(end); is_first = false) {
            if (!is_first) expect(",");
            item();
        }
    }

    ExprList indices() {
        ExprList found;
        expect("[");
        list("]", [&] { found.push_back(index()); });
        return found;
    }

    ExprList shape_of(size_t parameter) const {
        ExprList shape;
        for (const graph::Extent& extent : entry_.parameters[parameter].shape) shape.push_back(extent.value);
        return shape;
    }

    void parameter() {
        graph::Parameter made{.role = static_cast<graph::Role>(known(position_in(kRoleNames, peek_word()), "a role"))};
        made.name = take(peek_word().size());
        expect(":");
        made.type = type();
        for (const Expr extent : made.role == graph::Role::Scalar ? ExprList{} : indices())
            made.shape.push_back({extent});
        if (accept("=")) results_[entry_.parameters.size()] = take(rest_.find('\n'));
        entry_.parameters.push_back(made);
        if (const auto size = find_size(entry_, made.name)) guess(*size, kLikelyScalar);
        skip_lines();
    }

    void guess(Expr size, int64_t value) {
        pipeline_.guesses[size] = entry_.exprs.integer(pipeline_[size].type, value);
    }

    void stage() {
        variables_.clear();
        shared_.clear();
        const auto kind = position_in(kStageKindNames, peek_word());
        const bool is_read =
            kind <= static_cast<size_t>(StageKind::Update) || peek_word() == "carried" || peek_word() == "looped";
        Stage made{.kind =
                       static_cast<StageKind>(known(is_read ? kind : std::nullopt,
                                                    "an input, a table, a pure stage, an update or an end of a loop"))};
        const std::string_view name = take(rest_.find(':'));
        const size_t version = name.find_last_not_of("0123456789");
        made.name = name.substr(0, version != std::string_view::npos && name[version] == '#' ? version : name.size());
        expect(":");
        made.type = type();
        Box box;
        expect("[");
        list("]", [&] {
            const Sym low = pipeline_.sym(index());
            expect("..");
            box.push_back({low, pipeline_.sym(index()) - 1});
        });
        made.rank = static_cast<uint32_t>(box.size());
        if (is_in_place(made)) {
            expect("from");
            const auto source = stage_before(made.kind == StageKind::Carried ? " for" : "\n");
            if (!source) fail("a stage");
            made.source = *source;
        }
        if (made.kind == StageKind::Input) bind_input(made);
        if (is_fence(made)) end_of_loop(made, box);
        skip_lines();
        const StageId id = stages_[name] = pipeline_.add(made, region_over(box), std::nullopt);
        if (made.kind == StageKind::Table) table(pipeline_.stage(id));
        if (made.kind == StageKind::Pure || made.kind == StageKind::Update) definition(pipeline_.stage(id));
        skip_lines();
    }

    /// The `looped` stages of a loop come in the order of its `carried` ones.
    void end_of_loop(Stage& stage, const Box& box) {
        const auto id = static_cast<StageId>(entry_.stages.size());
        stage.shape.emplace();
        for (const Bounds& bounds : box) stage.shape->push_back(bounds.extent().expr);
        if (stage.kind == StageKind::Looped) {
            if (open_.empty()) fail("a carried stage before this");
            stage.carried = open_.back().front();
            stage.loop = pipeline_.stage(stage.carried).loop;
            entry_.loops[stage.loop].results.push_back(id);
            open_.back().pop_front();
            if (open_.back().empty()) open_.pop_back();
            return;
        }
        expect("for");
        expect("turn");
        stage.loop = read<uint32_t>(take(peek_word().size()));
        expect("in");
        expect("0..");
        const Expr count = index();
        if (stage.loop == entry_.loops.size()) {
            const Nest parent = open_.empty() ? Nest() : pipeline_.stage(open_.back().front()).loop;
            entry_.loops.push_back({.count = count, .parent = parent});
            algebra_.assume(turn_of(pipeline_, stage.loop),
                            {0, std::clamp<int64_t>(algebra_.range(count).high, 1, INT32_MAX) - 1});
            open_.emplace_back();
        }
        if (open_.empty() || stage.loop + 1 != entry_.loops.size()) fail("the next loop's turn before this");
        open_.back().push_back(id);
    }

    void bind_input(Stage& stage) const {
        const auto found = std::ranges::find(entry_.parameters, stage.name, &graph::Parameter::name);
        if (found == entry_.parameters.end()) fail(fmt::format("a parameter '{}'", stage.name));
        stage.parameter = static_cast<uint32_t>(found - entry_.parameters.begin());
        stage.shape = shape_of(stage.parameter);
        stage.bounded = true;
    }

    void table(Stage& stage) {
        stage.shape = indices();
        stage.bounded = true;
        if (accept("load")) return stored(stage);
        expect("of");
        list("\n", [&] { stage.data.push_back(pipeline_[typed(operand(), stage.type)].immediate); });
        if (static_cast<double>(stage.data.size()) !=
            pipeline_.estimate_points(pipeline_.whole(pipeline_.order.back())))
            fail("a value for each element of the table");
    }

    /// As its file has it.
    void stored(Stage& stage) {
        graph::Stored& stored = stage.stored.emplace();
        expect("[");
        list("]", [&] {
            const auto axis = static_cast<uint32_t>(stored.axes.size());
            if (axis >= stage.shape.value().size() || !accept_word(std::to_string(axis))) fail("each axis in order");
            stored.axes.push_back(axis);
            stored.shape.push_back(static_cast<uint32_t>(pipeline_.estimate(pipeline_.sym((*stage.shape)[axis]))));
        });
        if (stored.axes.size() != stage.rank) fail("each axis in order");
    }

    void definition(Stage& stage) {
        // Sums list their terms by age, so the variables of the places come before those of any shared part.
        const std::string_view start = rest_;
        while (rest_.starts_with("$")) take(rest_.find('\n') + 1);
        if (stage.kind == StageKind::Pure) stage.variables = indices();
        rest_ = start;
        while (rest_.starts_with("$")) {
            const std::string_view name = take(peek_word().size());
            expect("=");
            shared_[name] = typed(expression(), Type::Index);
            expect("\n");
        }
        const ExprList places = indices();
        expect("=");
        stage.value = typed(expression(), stage.type);
        if (stage.kind == StageKind::Pure) return;
        stage.site = places;
        stage.loops = ranges();
        for (size_t axis = 0; axis < places.size(); ++axis) {
            if (pipeline_[places[axis]].op == Op::Variable && std::ranges::count(stage.variables, places[axis]) == 0 &&
                std::ranges::count(stage.loops, places[axis], &graph::Range::variable) == 0) {
                stage.variables.push_back(places[axis]);
            } else {
                stage.computed_axes |= 1U << axis;
            }
        }
    }

    std::vector<graph::Range> ranges() {
        std::vector<graph::Range> found;
        for (bool goes_on = accept_word("for"); goes_on; goes_on = accept(",")) {
            graph::Range range{.variable = variable(take(peek_word().size()))};
            expect("in");
            range.reversed = accept("rev(");
            range.begin = index();
            expect("..");
            range.end = index();
            if (range.reversed) expect(")");
            const int64_t low = std::max<int64_t>(algebra_.range(range.begin).low, INT32_MIN);
            algebra_.assume(range.variable,
                            {low, std::clamp<int64_t>(algebra_.range(range.end).high - 1, low, INT32_MAX)});
            found.push_back(range);
        }
        return found;
    }

    Expr variable(std::string_view name) {
        const auto [found, is_new] = variables_.try_emplace(name);
        if (is_new) found->second = algebra_.variable(std::string(name.substr(0, name.find('\'')))).expr;
        return found->second;
    }

    /// Takes the longest name of a stage that `next` follows.
    std::optional<StageId> stage_before(std::string_view next) {
        for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
            if (rest_.starts_with(stage->first) && rest_.substr(stage->first.size()).starts_with(next)) {
                take(stage->first.size());
                return stage->second;
            }
        }
        return std::nullopt;
    }

    template <typename Number>
    Number read(std::string_view digits) const {
        Number number{};
        if (std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), number).ptr !=
            std::to_address(digits.end()))
            fail(fmt::format("another type for {}", digits));
        return number;
    }

    Expr typed(const Value& value, Type type) {
        if (value.number.empty()) return value.expr;
        return entry_.exprs.constant(is_float(type)      ? Scalar::of_float(type, read<double>(value.number))
                                     : type == Type::U64 ? Scalar::of_bits(type, read<uint64_t>(value.number))
                                                         : Scalar::of_int(type, read<int64_t>(value.number)));
    }

    Expr index() {
        const Expr expr = typed(expression(), Type::Index);
        if (pipeline_[expr].type != Type::Index) fail("an index before this");
        return expr;
    }

    Value apply(Op op, const std::vector<Value>& values) {
        const size_t first = op == Op::Select || op == Op::If ? 1 : 0;
        const size_t end = op == Op::If ? 3 : values.size();
        const bool is_valid = op == Op::If ? values.size() == 3 || values.size() == 4
                                           : is_scalar(op) && std::cmp_equal(values.size(), info_of(op).operand_count);
        if (!is_valid) fail(fmt::format("other operands for {}", info_of(op).name));
        Type type = Type::Index;
        for (size_t i = first; i < end; ++i) type = values[i].number.empty() ? pipeline_[values[i].expr].type : type;
        ExprList operands;
        for (size_t i = 0; i < values.size(); ++i) {
            const Type wanted = i < first ? Type::Bool : i < end ? type : Type::Index;
            operands.push_back(typed(values[i], wanted));
            if (pipeline_[operands.back()].type != wanted) fail(fmt::format("one type in {}", info_of(op).name));
        }
        return {algebra_.rebuild({op, yields_bool(op) ? Type::Bool : type}, operands)};
    }

    std::optional<Op> peek_infix() const {
        for (auto op = Op::Add; op <= Op::Le; op = static_cast<Op>(static_cast<int>(op) + 1)) {
            if (infix_of(op) != nullptr && peek_word() == infix_of(op)) return op;
        }
        return std::nullopt;
    }

    /// Only a product binds more tightly than the rest, for the terms of an index.
    Value expression(bool is_term = false) {
        Value left = is_term ? operand() : expression(true);
        for (auto op = peek_infix(); op && (*op == Op::Mul) == is_term; op = peek_infix()) {
            expect(infix_of(*op));
            left = apply(*op, {left, is_term ? operand() : expression(true)});
        }
        return left;
    }

    size_t length_of_number() const {
        double ignored = 0;
        const std::string_view text = rest_.substr(0, rest_.find(".."));
        const auto parsed = std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), ignored);
        const auto length = static_cast<size_t>(parsed.ptr - std::to_address(text.begin()));
        return length >= peek_word().size() ? length : 0;  // Not the start of "index".
    }

    Value operand() {
        if (const auto id = stage_before("["))
            return {algebra_.rebuild({Op::Read, pipeline_.stage(*id).type, *id}, indices())};
        if (const size_t length = length_of_number(); length > 0) return {.number = take(length)};
        if (accept("-")) return apply(Op::Neg, {operand()});
        const std::string_view word = take(peek_word().size());
        if (accept("(")) {
            const Value value = word.empty() ? expression() : call(word);
            expect(")");
            return value;
        }
        if (word.empty()) fail("an expression");
        if (word == "true" || word == "false") return {algebra_.boolean(word == "true")};
        return {shared_.contains(word) ? shared_[word] : named(word)};
    }

    /// A new name is a dimension in the signature, and a variable in a stage.
    Expr named(std::string_view name) {
        const auto scalar = std::ranges::find(entry_.parameters, name, &graph::Parameter::name);
        if (scalar != entry_.parameters.end() && !is_integer(scalar->type))
            return entry_.exprs.make(
                {Op::Parameter, scalar->type, static_cast<uint64_t>(scalar - entry_.parameters.begin())});
        if (const auto size = find_size(entry_, std::string(name))) return pipeline_.sym(*size).expr;
        for (uint32_t loop = 0; loop < entry_.loops.size(); ++loop) {
            if (name == fmt::format("turn{}", loop)) return pipeline_.sym(turn_of(pipeline_, loop)).expr;
        }
        if (!is_in_signature_) return variable(name);
        const Expr dimension = entry_.exprs.make({Op::Dimension, Type::I32, entry_.dimensions.size()});
        entry_.dimensions.push_back({std::string(name)});
        guess(dimension, kLikelyExtent);
        return pipeline_.sym(dimension).expr;
    }

    Value call(std::string_view name) {
        std::vector<Value> values = {expression()};
        const auto reduction = position_in(kReductionNames, name);
        if (reduction && peek_word() == "for")
            return {
                entry_.exprs.reduce(static_cast<graph::Reduction>(*reduction), typed(values[0], Type::I32), ranges())};
        if (name == "fusible") {
            graph::Node product = pipeline_[typed(values[0], Type::F32)];
            if (product.op != Op::Mul) fail("a product before this");
            product.immediate = kFusible;
            return {entry_.exprs.make(product)};
        }
        const bool is_bitcast = name.starts_with("as_");
        if (const auto to = type_named(name.substr(is_bitcast ? 3 : 0))) {
            const Expr from = typed(values[0], *to);
            const graph::Node& node = pipeline_[from];
            if (node.op == Op::Cast && node.type == Type::Index && pipeline_[node.operands[0]].type == *to)
                return {node.operands[0]};
            return {algebra_.rebuild({is_bitcast ? Op::Bitcast : Op::Cast, *to}, {from})};
        }
        while (accept(",")) values.push_back(expression());
        const auto op = op_named(name);
        if (!op) fail(fmt::format("an operation in place of '{}'", name));
        return apply(*op, values);
    }

    std::string_view text_;
    std::string_view rest_;
    Pipeline& pipeline_;
    index::Algebra& algebra_;
    graph::Entry& entry_;
    std::vector<std::deque<StageId>> open_;  ///< For each loop that is not yet over, what it carries.
    bool is_in_signature_ = true;
    std::map<size_t, std::string_view> results_;  ///< By parameter.
    std::map<std::string_view, StageId> stages_;
    std::map<std::string_view, Expr> variables_;
    std::map<std::string_view, Expr> shared_;
};

}  // namespace

Result<std::unique_ptr<Pipeline>> parse_graph(std::string_view text) {
    auto pipeline = std::make_unique<Pipeline>(graph::Entry{});
    try {
        Parser(text, *pipeline).run();
    } catch (const Error& error) {
        return error;
    }
    WEFT_TRY(validate(*pipeline));
    return pipeline;
}

}  // namespace weft
