#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/pipeline.h"
#include "compiler/graph/running_total.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

using ast::Expression;
using ast::Statement;
using Kind = Symbol::Kind;

std::vector<Expr*> expressions_in(graph::Stage& update) {
    std::vector<Expr*> all = {&update.value};
    for (Expr& place : update.site) all.push_back(&place);
    if (update.filter) all.push_back(&*update.filter);
    return all;
}

/// Keeps every bit of a value, between its own type and an integer type that is at least as wide.
Expr recode(graph::Exprs& exprs, Expr value, Type type) {
    const auto as = [&](Type to, Expr from) { return exprs.make({Op::Bitcast, to, 0, {from}}); };
    const Type own = exprs.type_of(value);
    if (own == type) return value;
    if (is_float(own)) return exprs.cast(type, as(integer_type(bits_of(own), false), value));
    return is_float(type) ? as(type, exprs.cast(integer_type(bits_of(type), false), value)) : exprs.cast(type, value);
}

/// Returns `choices[position]`, or the last for a position beyond them.
Expr chosen(graph::Exprs& exprs, Expr position, const ExprList& choices) {
    Expr result = choices.back();
    for (size_t i = choices.size() - 1; i-- > 0;) {
        if (choices[i] != result)
            result = exprs.op(
                Op::Select,
                {exprs.op(Op::Eq, {position, exprs.integer(Type::I32, static_cast<int64_t>(i))}), choices[i], result});
    }
    return result;
}

}  // namespace

ExprList Pipeline::bind_free_variables(const Statement& statement) {
    ExprList variables;
    for (const Expression& subscript : subscripts_of(statement.targets[0])) {
        const auto binds = [&](const ast::Range& range) { return range.variable.text == subscript.text; };
        if (subscript.kind != Expression::Kind::Name || std::ranges::any_of(statement.ranges, binds)) continue;
        const Symbol* known = find(subscript.text, subscript.location);
        if (known != nullptr && (known->kind == Kind::Constant || known->is_graph_scalar())) continue;
        variables.push_back(index_variable({subscript.text, subscript.location}));
    }
    return variables;
}

/// Holds an update's reads of one of the statement's stages to the rules for its own.
void Pipeline::check_own_reads(const graph::Stage& stage, const Target& read) {
    const auto is_own = [&](const graph::Node& node) {
        return node.op == Op::Read && node.stage() == read.stage.source;
    };
    const auto check_places = [&](const graph::Node& node) {
        for (const Expr free : is_own(node) ? stage.variables : ExprList()) {
            const auto place = std::ranges::find(read.stage.site, free) - read.stage.site.begin();
            if (node.operands[place] == free) continue;
            const std::string& variable = exprs_.name_of(free);
            const bool is_here = node.location.file == stage.location.file && node.location.line >= stage.location.line;
            fail(is_here ? node.location : stage.location,
                 fmt::format("'{}' is free in this update, so it must stand alone on axis {} wherever '{}' is read",
                             variable, place, read.name),
                 fmt::format("to read the values from before this statement, name them first: 'let old = {};'. For a "
                             "recurrence along that axis, add 'for {} in a..b'",
                             read.name, variable));
        }
    };
    entry_.for_each_part(stage.value, check_places);
    for (const Expr subscript : stage.site) entry_.for_each_part(subscript, check_places);
    for (const graph::Range& loop : stage.loops) {
        for (const Expr bound : {loop.begin, loop.end}) {
            entry_.require_shallow(bound, stage.location);
            if (!entry_.reads_stage(bound, read.stage.source)) continue;
            fail(stage.location, fmt::format("the range of an update of '{0}' cannot read '{0}'", read.name),
                 "name the bound with 'let' first");
        }
    }
}

Expr Pipeline::updated_value(const Statement& statement, const graph::Stage& stage, const std::string& name,
                             Value given) {
    const Value old = {.location = stage.location,
                       .id = entry_.read(stage.source, stage.site, stage.location),
                       .stands_for = stage.stands_for};
    const Op op = statement.compound ? info_of(statement.compound->which).op : Op::Const;
    // A term of 0 keeps the form of an accumulation, which can run in parallel.
    const bool filters_term = stage.filter && (op == Op::Add || op == Op::Sub || op == Op::Or || op == Op::Xor);
    if (filters_term) {
        const Value zero = likely_type(given) == Type::Bool
                               ? Value{given.location, constant(Scalar::of_bool(false))}
                               : Value{.location = given.location, .number = Number::of_integer(0)};
        given = select(*stage.filter, given, zero, {"if", given.location});
    }
    if (statement.compound) given = binary(*statement.compound, old, given);
    const Expr changed = element_of(stage.source, given, fmt::format("an element of '{}'", name));
    return stage.filter && !filters_term ? exprs_.op(Op::Select, {*stage.filter, changed, old.id}) : changed;
}

/// For what must stay the same all through a step, as a filter on the updated stages does not.
Expr Pipeline::without_changing_guards(Expr place) {
    return entry_.rebuild(place, [&](const graph::Node& /*old*/, graph::Node&& made) {
        const auto is_read = [&](const Symbol* symbol) { return entry_.reads_stage(made.operands[0], symbol->id); };
        if (made.op == Op::If && std::ranges::any_of(updating_, is_read)) return made.operands[1];
        return exprs_.make(std::move(made));
    });
}

void Pipeline::update(const Statement& statement, std::vector<Target>& targets) {
    std::vector<const Symbol*> symbols;
    for (auto& [target, name, symbol, stage] : targets) {
        require_changeable(*symbol, name, target->location);
        // After `var b = a` two names share a stage, and their reads and writes must be told apart.
        const auto is_alias = [own = symbol](const Symbol* other) { return other != own && other->id == own->id; };
        if (std::ranges::any_of(symbols, is_alias)) {
            const auto shape = entry_.stages[symbol->id].shape;
            symbol->id = entry_.copy(instance_.prefix + name, symbol->id, target->location);
            entry_.stages[symbol->id].shape = shape;
        }
        const graph::Stage& before = entry_.stages[symbol->id];
        stage = {graph::StageKind::Update, instance_.prefix + name, before.type, before.rank, target->location};
        stage.shape = before.shape;
        stage.bounded = before.bounded;
        stage.stands_for = before.stands_for;
        stage.source = symbol->id;
        require_rank(*target, name, stage.rank);
        symbols.push_back(symbol);
    }
    // Until a stage has its number, reads of its values so far are reads of `source`.
    const InnerScope inner(scope_);
    const Override updating(updating_, symbols);
    const Override guard(guard_, guard_);
    const Override sites(sites_, {});
    const ExprList variables = bind_free_variables(statement);
    const Ranges ranges = bind_ranges(statement.ranges);
    for (auto& [target, name, symbol, stage] : targets) {
        stage.variables = variables;
        stage.loops = ranges.counted;
        stage.filter = ranges.filter;
        stage.site = subscripts(*target, name, stage.rank);
        for (Expr& place : stage.site) place = targets.size() > 1 ? without_changing_guards(place) : place;
        for (const Expr free : variables) {
            if (std::ranges::count(stage.site, free) == 0)
                fail(target->location,
                     fmt::format("'{}' is free in this statement, so it must stand alone on an axis of '{}' too",
                                 exprs_.name_of(free), name));
        }
        sites_.emplace_back(stage.source, stage.site);
    }
    const Values results = assigned_scalars(statement, targets.size());
    for (size_t i = 0; i < targets.size(); ++i) {
        graph::Stage& stage = targets[i].stage;
        stage.value = updated_value(statement, stage, targets[i].name, results[i]);
        for (const Expr* expr : expressions_in(stage)) entry_.require_shallow(*expr, stage.location);
        check_own_reads(stage, targets[i]);
    }
    if (are_coupled(targets)) return update_together(targets);
    for (auto& [target, name, symbol, stage] : targets) {
        const auto own = static_cast<StageId>(entry_.stages.size());
        for (Expr* expr : expressions_in(stage)) *expr = entry_.redirect(*expr, stage.source, own);
        symbol->id = add_update(std::move(stage));
    }
}

Expr Pipeline::element_of(StageId stage, const Value& value, std::string_view what) {
    const Type type = entry_.stages[stage].type;
    const bool is_narrow = value.is_typed() && type_of(value.id) == entry_.stages[stage].stands_for;
    return is_narrow ? exprs_.cast(type, value.id) : convert(value, type, what);
}

/// An update that only accumulates into halves works on an `f32` copy, which is rounded at the end.
StageId Pipeline::add_update(graph::Stage update) {
    const auto id = static_cast<StageId>(entry_.stages.size());
    const auto total = is_half(update.type) && !(update.filter && entry_.reads_stage(*update.filter, id))
                           ? graph::find_running_total(exprs_, update, id)
                           : std::nullopt;
    if (!total) return entry_.add(std::move(update));
    const StageId source = entry_.add(graph::converted(entry_, update.source, Type::F32, update.name + ".wide"));
    const StageId wide = entry_.add(graph::with_wide_totals(entry_, update, *total, source, source + 1));
    return entry_.add(graph::converted(entry_, wide, update.type, update.name + ".rounded"));
}

/// Whether one of a statement's updates may need what another has written at an earlier step.
bool Pipeline::are_coupled(const std::vector<Target>& targets) const {
    for (const Target& reader : targets) {
        for (const Target& other : targets) {
            if (&reader == &other) continue;
            const auto reads_other = [&](Expr expr) { return entry_.reads_stage(expr, other.stage.source); };
            const bool reads = reads_other(reader.stage.value) || std::ranges::any_of(reader.stage.site, reads_other);
            if (reader.symbol == other.symbol || (reads && !reader.stage.loops.empty())) return true;
        }
    }
    return false;
}

/// One stage has a plane for each of the statement's stages, and one for each new value. A step first works out all the
/// values, and then puts them in their places.
void Pipeline::update_together(std::vector<Target>& targets) {
    const graph::Stage first = targets[0].stage;
    std::vector<StageId> planes;
    Type word = first.type;
    bool has_one_shape = first.shape.has_value();
    for (const auto& [target, name, symbol, stage] : targets) {
        const auto is_alike = [&](Expr free) {
            return std::ranges::find(stage.site, free) - stage.site.begin() ==
                   std::ranges::find(first.site, free) - first.site.begin();
        };
        if (stage.rank != first.rank || stage.rank == ast::kMaxAxes ||
            !std::ranges::all_of(first.variables, is_alike)) {
            fail(target->location, "stages that read each other in one update must have the same axes, and at most 7",
                 "give them the same axes; or move the range along which they depend on each other, and no more, to a "
                 "'for' loop");
        }
        for (const Target& other : targets) {
            check_own_reads(stage, other);
            if (std::ranges::none_of(stage.site,
                                     [&](Expr place) { return entry_.reads_stage(place, other.stage.source); }))
                continue;
            fail(target->location,
                 fmt::format("in an update of several stages, a place cannot depend on '{}'", other.name),
                 fmt::format("to use the values from before this statement, name them first: 'let old = {};'. Steps "
                             "that must each see the last one's belong in a 'kernel'",
                             other.name));
        }
        if (std::ranges::count(planes, stage.source) == 0) planes.push_back(stage.source);
        if (stage.type != word) word = std::max(bits_of(word), bits_of(stage.type)) > 32 ? Type::U64 : Type::U32;
        has_one_shape = has_one_shape && stage.shape == first.shape;
    }
    // A gradient passes through casts and not through bits, and needs each step of the items to have a plane of its
    // own.
    const auto is_of_floats = [](const Target& target) { return is_float(target.stage.type); };
    const bool is_plain = context_.is_for_gradient() && std::ranges::any_of(targets, is_of_floats);
    if (is_plain && !is_float(word)) word = Type::F64;
    const auto as_word = [&](Expr value, Type type) {
        return is_plain ? exprs_.cast(type, value) : recode(exprs_, value, type);
    };
    const size_t first_plane = is_plain ? targets.size() : 0;
    const size_t first_value = is_plain ? 0 : planes.size();
    const auto number = [&](size_t value) { return exprs_.integer(Type::I32, static_cast<int64_t>(value)); };
    const auto plane_of = [&](StageId stage) {
        return static_cast<size_t>(std::ranges::find(planes, stage) - planes.begin());
    };
    const auto in_plane = [&](StageId joint, size_t plane, ExprList at) {
        at.insert(at.begin(), number(plane));
        return exprs_.make({Op::Read, word, joint, std::move(at), first.location});
    };

    graph::Stage joint{
        .name = first.name + ".together", .type = word, .rank = first.rank + 1, .location = first.location};
    for (size_t axis = 0; axis < joint.rank; ++axis)
        joint.variables.push_back(exprs_.variable(fmt::format("i{}", axis)));
    const ExprList point(joint.variables.begin() + 1, joint.variables.end());
    ExprList choices;
    for (const StageId plane : planes) choices.push_back(as_word(entry_.read(plane, point, first.location), word));
    joint.value = chosen(exprs_, exprs_.op(Op::Sub, {joint.variables[0], number(first_plane)}), choices);
    if (has_one_shape) {
        joint.shape = first.shape;
        joint.shape->insert(joint.shape->begin(), number(planes.size() + targets.size()));
    }
    joint.source = entry_.add(graph::Stage(joint));
    const StageId own = joint.source + 1;
    const auto moved = [&](const graph::Node& old, graph::Node&& made) {
        const graph::Node& read = old.op == Op::If ? exprs_[old.operands[1]] : old;
        if (read.op != Op::Read || plane_of(read.stage()) == planes.size()) return exprs_.make(std::move(made));
        if (old.op == Op::Read)
            return as_word(in_plane(own, first_plane + plane_of(old.stage()), made.operands), old.type);
        Expr inner = made.operands[1];
        while (exprs_[inner].op != Op::Read) inner = exprs_[inner].operands[0];
        return as_word(exprs_.make({Op::If, word, 0, {made.operands[0], inner, exprs_.integer(word, 0)}, old.location}),
                       old.type);
    };

    const Expr step = exprs_.variable("item");
    std::vector<ExprList> places(joint.rank);
    choices.clear();
    for (const bool is_placing : {false, true}) {
        for (size_t i = 0; i < targets.size(); ++i) {
            const graph::Stage& stage = targets[i].stage;
            places[0].push_back(number(is_placing ? first_plane + plane_of(stage.source) : first_value + i));
            for (size_t axis = 0; axis < stage.rank; ++axis)
                places[axis + 1].push_back(range_bound({first.location, stage.site[axis]}));
            choices.push_back(is_placing ? in_plane(own, first_value + i, stage.site)
                                         : as_word(entry_.rebuild(stage.value, moved), word));
        }
    }
    joint.kind = graph::StageKind::Update;
    joint.variables = first.variables;
    joint.loops = first.loops;
    joint.loops.push_back({step, number(0), number(choices.size())});
    for (const ExprList& place : places) joint.site.push_back(chosen(exprs_, step, place));
    if (is_plain && planes.size() == targets.size()) joint.site[0] = step;
    joint.value = chosen(exprs_, step, choices);
    entry_.add(std::move(joint));
    for (auto& [target, name, symbol, stage] : targets) {
        const Expr value = as_word(in_plane(own, first_plane + plane_of(stage.source), point), stage.type);
        symbol->id = entry_.add({.name = stage.name,
                                 .type = stage.type,
                                 .rank = stage.rank,
                                 .location = stage.location,
                                 .shape = stage.shape,
                                 .bounded = stage.bounded,
                                 .variables = point,
                                 .value = value,
                                 .stands_for = stage.stands_for});
    }
}

}  // namespace weft::check
