#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/pipeline.h"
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
    if (name == "extend_reflect") return Border::Reflect;
    return name == "extend_wrap" ? Border::Wrap : Border::With;
}

}  // namespace

std::optional<size_t> Pipeline::array_rank(const Expression& expression) {
    if (const Builtin* builtin = builtin_of(expression)) {
        if (builtin->kind != Builtin::Kind::Extend) return std::nullopt;
        return expression.operands.empty() ? 0 : array_rank(expression.operands[0]).value_or(0);
    }
    if (const auto name = symbol_name(expression)) {
        const Symbol* symbol = find(*name, expression.location);
        if (symbol == nullptr || !symbol->is_array()) return std::nullopt;
        if (symbol->kind == Kind::Table) return symbol->table->shape.size();
        return symbol->defined ? entry_.stages[symbol->id].rank : parameter_of(*symbol).shape.size();
    }
    if (expression.kind != Expression::Kind::Index) return std::nullopt;
    const size_t given = subscripts_of(expression).size();
    const auto ranges =
        static_cast<size_t>(std::ranges::count(subscripts_of(expression), Expression::Kind::Slice, &Expression::kind));
    const size_t rank = given == 0 ? 0 : array_rank(expression.operands[0]).value_or(0);
    if (ranges == 0 && given >= rank) return std::nullopt;
    return ranges + std::max(rank, given) - given;
}

Pipeline::Slice Pipeline::whole(const Array& source) {
    const graph::Stage& stage = entry_.stages[source.stage];
    Slice all{source, {source.stage}};
    for (size_t axis = 0; axis < stage.rank; ++axis) {
        all.view.axes.push_back(axis);
        all.view.offsets.push_back(exprs_.integer(Type::I32, 0));
        all.extents.push_back(stage.shape ? std::optional((*stage.shape)[axis]) : std::nullopt);
    }
    return all;
}

Pipeline::Slice Pipeline::array_or_slice(const Expression& expression) {
    if (expression.kind != Expression::Kind::Index || symbol_name(expression) || !is_array(expression))
        return whole(array(expression));
    const Context::Step step(context_, expression.location);
    Slice part = slice(expression);
    const bool has_ends = std::ranges::all_of(part.extents, &std::optional<Expr>::has_value);
    // Whole axes of an extension keep its border, which a stage cut from it would lose.
    const bool keeps_border =
        entry_.stages[part.source.stage].kind == StageKind::Extend &&
        std::all_of(expression.operands.begin() + 1, expression.operands.end(), [](const Expression& subscript) {
            return subscript.kind != Expression::Kind::Slice || subscript.text == "..";
        });
    if (!has_ends || keeps_border || !can_stand_alone(part) || std::ranges::count(updating_, part.source.symbol) > 0)
        return part;
    return whole(stage_of(part, expression, {}));
}

Pipeline::Slice Pipeline::slice(const Expression& expression) {
    const Slice outer = array_or_slice(expression.operands[0]);
    const Array& source = outer.source;
    const auto written = subscripts_of(expression);
    if (written.size() > outer.extents.size()) require_rank(expression, source.name, outer.extents.size());
    Slice part{source, {.stage = source.stage, .offsets = outer.view.offsets}};
    for (size_t axis = 0; axis < outer.extents.size(); ++axis) {
        const Expression* subscript = axis < written.size() ? &written[axis] : nullptr;
        Expr& offset = part.view.offsets[outer.view.axes[axis]];
        if (subscript != nullptr && subscript->kind != Expression::Kind::Slice) {
            offset = moved_by(offset, range_bound({subscript->location, integer(value(*subscript), "a subscript")}));
            continue;
        }
        const std::string form = subscript != nullptr ? subscript->text : "..";
        const std::string what = fmt::format("axis {} of the cut of '{}'", axis, source.name);
        const Expr begin =
            form.starts_with('a') ? range_bound(value(subscript->operands[0])) : exprs_.integer(Type::I32, 0);
        std::optional<Expr> extent = outer.extents[axis];
        if (form.ends_with('b')) extent = integer(value(subscript->operands.back()), what);
        if (extent && form.starts_with('a'))
            extent = entry_.difference(range_bound({subscript->location, *extent}), begin);
        if (extent && form != "..") {
            extent = is_plannable(entry_, *extent, false) ? entry_.require_extent(*extent, what, subscript->location)
                                                          : range_bound({subscript->location, *extent});
        }
        offset = moved_by(offset, begin);
        part.view.axes.push_back(outer.view.axes[axis]);
        part.extents.push_back(extent);
    }
    return part;
}

bool Pipeline::can_stand_alone(const Slice& part) const {
    return std::ranges::all_of(part.view.offsets, [&](Expr offset) { return entry_.free_variables(offset).empty(); }) &&
           std::ranges::all_of(part.extents,
                               [&](const auto& extent) { return !extent || is_plannable(entry_, *extent, false); });
}

Pipeline::Array Pipeline::stage_of(const Slice& part, const Expression& expression, const std::string& name) {
    const Location at = expression.location;
    const Array& source = part.source;
    if (!can_stand_alone(part)) {
        fail(at,
             fmt::format("the extents of this cut of '{}' must be known before the run, and its place may have no "
                         "index variable",
                         source.name),
             "use dimensions, scalar parameters and constants; a 'fn' can take any slice");
    }
    if (std::ranges::count(updating_, source.symbol) > 0)
        fail(at, fmt::format("'{}' cannot be cut inside its own update", source.name), "name the cut with 'let' first");
    graph::Stage stage{.name = instance_.prefix + (name.empty() ? source.name + "[..]" : name),
                       .type = entry_.stages[source.stage].type,
                       .rank = static_cast<uint32_t>(part.extents.size()),
                       .location = at,
                       .stands_for = entry_.stages[source.stage].stands_for};
    ExprList shape;
    ExprList place = part.view.offsets;
    for (size_t i = 0; i < stage.rank; ++i) {
        if (part.extents[i]) shape.push_back(*part.extents[i]);
        stage.variables.push_back(exprs_.variable(fmt::format("i{}", i)));
        place[part.view.axes[i]] = exprs_.op(Op::Add, {stage.variables[i], place[part.view.axes[i]]});
    }
    if (!shape.empty() && shape.size() < stage.rank)
        fail(at, fmt::format("'{}' has no shape, so a cut of it needs an end on every axis", source.name));
    stage.bounded = shape.size() == stage.rank;
    if (stage.bounded) stage.shape = shape;
    stage.value = entry_.read(source.stage, place, at);
    // Only a cut from the corner can stand for its array, as an `inout` argument.
    const bool is_corner = place == stage.variables;
    return {entry_.add(std::move(stage)), source.name, is_corner ? source.symbol : nullptr};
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
    if (is_array(expression)) return stage_of(slice(expression), expression, name);
    any_value(expression);
    fail(at, "this is a scalar, not an array");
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
    if (std::ranges::count(updating_, source.symbol) > 0) {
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
    if (!extents.empty()) stage.shape->clear();
    for (const Expression& extent : extents) {
        const std::string what = fmt::format("axis {} of the cut of '{}'", stage.shape->size(), source.name);
        stage.shape->push_back(signature_extent(context_, entry_, *scope_, extent, what));
    }
    if (border == Border::With) {
        const Expression& outside = call.operands.back();
        const Expr filler =
            element_of(source.stage, value(outside), fmt::format("the value outside '{}'", source.name));
        if (is_in_stage()) {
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
    // One from the body of a loop that has ended is gone.
    const auto last_end =
        std::ranges::find(entry_.stages.rbegin(), entry_.stages.rend(), StageKind::Looped, &graph::Stage::kind);
    const auto twin = std::find_if(last_end.base(), entry_.stages.end(), same);
    if (twin != entry_.stages.end()) return {static_cast<StageId>(twin - entry_.stages.begin()), name};
    return {entry_.add(std::move(stage)), name};
}

ArrayArgument Pipeline::array_argument(const Expression& expression) {
    const auto name = symbol_name(expression);
    const Symbol* symbol = name ? find(*name, expression.location) : nullptr;
    if (symbol != nullptr && symbol->kind == Kind::Table && !symbol->table->stored)
        return GraphEvaluator::array_argument(expression);
    Slice part = array_or_slice(expression);
    part.view.stage = as_read_now(part.source, expression.location);
    if (part.view.stage != part.source.stage) originals_[part.view.stage] = part.source.stage;
    return add_view(part.view, part.source.name, part.extents);
}

Expr Pipeline::read_view(const View& view, const ExprList& subscripts, Expr path, Location location) {
    const Override guard(guard_, guard_and(path));
    return guarded(view.table != nullptr ? read_table(entry_, *view.table, subscripts, location)
                                         : entry_.read(view.stage, subscripts, location));
}

StageId Pipeline::hold(const View& view, const ArrayArgument& array, Location location) {
    const StageId source = originals_.contains(view.stage) ? originals_.at(view.stage) : view.stage;
    if (!entry_.stages[source].shape || std::ranges::count(updating_, view.stage, &Symbol::id) > 0) {
        fail(location,
             fmt::format("this 'fn' has a loop that is not unrolled, so '{}' needs a shape, and must not be the stage "
                         "that is updated",
                         array.name),
             fmt::format("name a cut of it first: 'let part = {}[..H, ..W];'", array.name));
    }
    const auto [found, is_new] = held_.try_emplace({source, entry_.open_loop});
    if (is_new) {
        const graph::Stage stage = entry_.stages[source];
        found->second = entry_.held(entry_.cut(stage.name + ".held", source, *stage.shape, location), location);
    }
    return found->second;
}

void Pipeline::require_same_extent(Id wanted, Id given, const std::string& what, Location location) {
    if (is_plannable(entry_, wanted, false) && is_plannable(entry_, given, false))
        entry_.require_equal(wanted, given, what + " must be {0}, but the argument has {1}", location);
}

Symbol& Pipeline::bind_let(const Expression& target, const std::string& name, Kind kind, uint32_t id) {
    const Symbol* hidden = scope_->find(name);
    const bool is_fixed =
        hidden != nullptr && (instance_.scope.find_here(name) != nullptr || hidden->kind == Kind::Stage ||
                              hidden->kind == Kind::ScalarVariable || hidden->kind == Kind::Family);
    if (is_fixed) {
        fail(target.location, fmt::format("'{}' is already {}", name, hidden->description()), "choose another name");
    }
    // A member of a family outlives the `const for` that defines it.
    Scope& home = target.kind == Expression::Kind::Name ? *scope_ : *stages_;
    return home.bind(name, {.kind = kind, .location = target.location, .id = id, .nest = nest_});
}

void Pipeline::name_in_block(const Statement& statement) {
    const Expression& target = statement.targets[0];
    const bool names_array = statement.kind == Statement::Kind::Let && !statement.type &&
                             statement.targets.size() == 1 && target.kind == Expression::Kind::Name &&
                             is_array(*statement.value);
    if (!names_array) return GraphEvaluator::name_in_block(statement);
    const Array named = array(*statement.value, target.text);
    scope_->bind(target.text, {Kind::NamedArray, target.location, named.stage});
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
    if (statement.targets.size() == 1 && is_array(source)) {
        const std::string name = target_name(statement.targets[0]);
        const Array named = array(source, name);
        bind_let(statement.targets[0], name, Kind::NamedArray, named.stage);
        return;
    }
    const Values values = share_out(declared_value(statement), statement.targets.size(), statement.location);
    for (size_t i = 0; i < values.size(); ++i) {
        const Expression& target = statement.targets[i];
        const std::string whole = target_name(target);
        // This refuses a name that is taken, even for a tuple.
        if (values[i].is_tuple()) bind_let(target, whole, Kind::Tuple, 0);
        Scope& home = target.kind == Expression::Kind::Name ? *scope_ : *stages_;
        bind_items({whole, target.location}, values[i], home, [&](const ast::Name& name, const Value& item) {
            const Expr scalar = entry_.settle(instance_.prefix + name.text, typed(item), name.location);
            bind_let(target, name.text, Kind::NamedScalar, scalar).stands_for = item.stands_for;
        });
    }
}

}  // namespace weft::check
