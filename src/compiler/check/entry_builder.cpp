#include "compiler/check/entry_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/check/limits.h"
#include "compiler/syntax/fail.h"

namespace weft::check {

StageId EntryBuilder::add(graph::Stage stage) {
    if (stages.size() == kMaxStages) {
        fail(stage.location, fmt::format("a pipeline has at most {} stages and updates", kMaxStages),
             "use a 'for' loop, or an update with a range, in place of 'const for'");
    }
    if (stage.kind == graph::StageKind::Pure || stage.border == graph::Border::With) {
        require_shallow(stage.value, stage.location);
    }
    stages.push_back(std::move(stage));
    return static_cast<StageId>(stages.size() - 1);
}

Expr EntryBuilder::read(StageId stage, ExprList subscripts, Location location) {
    return exprs.make({Op::Read, stages[stage].type, stage, std::move(subscripts), location});
}

StageId EntryBuilder::table_stage(const Table& table) {
    if (const auto found = tables_.find(&table); found != tables_.end()) return found->second;
    ExprList shape;
    for (const int32_t extent : table.shape) shape.push_back(exprs.integer(Type::I32, extent));
    return tables_[&table] = add({.kind = graph::StageKind::Table,
                                  .name = table.name,
                                  .type = table.type,
                                  .rank = static_cast<uint32_t>(shape.size()),
                                  .location = table.location,
                                  .shape = shape,
                                  .bounded = true,
                                  .data = table.data,
                                  .stored = table.stored});
}

graph::Stage EntryBuilder::shaped(const std::string& name, const ExprList& shape, Location location) {
    graph::Stage stage{.name = name, .rank = static_cast<uint32_t>(shape.size()), .location = location};
    stage.shape = shape;
    stage.bounded = true;
    for (size_t axis = 0; axis < shape.size(); ++axis)
        stage.variables.push_back(exprs.variable(fmt::format("i{}", axis)));
    return stage;
}

StageId EntryBuilder::filled(const std::string& name, Expr value, const ExprList& shape, Location location) {
    graph::Stage stage = shaped(name, shape, location);
    stage.type = exprs.type_of(value);
    stage.value = value;
    return add(std::move(stage));
}

StageId EntryBuilder::cut(const std::string& name, StageId source, const ExprList& shape, Location location) {
    graph::Stage stage = shaped(name, shape, location);
    stage.type = stages[source].type;
    stage.value = read(source, stage.variables, location);
    stage.stands_for = stages[source].stands_for;
    return add(std::move(stage));
}

StageId EntryBuilder::copy(const std::string& name, StageId source, Location location) {
    const StageId id = cut(name, source, ExprList(stages[source].rank), location);
    stages[id].shape = stages[source].bounded ? stages[source].shape : std::nullopt;
    stages[id].bounded = stages[source].bounded;
    return id;
}

Expr EntryBuilder::settle(const std::string& name, Expr value, Location location) {
    require_shallow(value, location);
    if (!measure(value).costly) return value;
    return read(add({.name = name, .type = exprs.type_of(value), .location = location, .value = value}), {}, location);
}

const EntryBuilder::Measure& EntryBuilder::measure(Expr expr) {
    while (measures_.size() <= expr) {
        const graph::Node& node = exprs[static_cast<Expr>(measures_.size())];
        Measure next{1, node.op == Op::Read || node.op == Op::Reduce || node.op == Op::Call};
        for (const Expr operand : node.operands) {
            next.depth = std::max(next.depth, measures_[operand].depth + 1);
            next.costly = next.costly || measures_[operand].costly;
        }
        measures_.push_back(next);
    }
    return measures_[expr];
}

void EntryBuilder::require_shallow(Expr expr, Location location) {
    if (measure(expr).depth <= kMaxOperationChain) return;
    fail(location, fmt::format("this nests more than {} operations, each using the one before", kMaxOperationChain),
         "use a reduction, or split it into stages");
}

/// Operands come before their users.
ExprList EntryBuilder::parts_of(Expr root) const {
    ExprList parts = {root};
    std::unordered_set<Expr> seen = {root};
    for (size_t next = 0; next < parts.size(); ++next) {
        for (const Expr operand : exprs[parts[next]].operands) {
            if (seen.insert(operand).second) parts.push_back(operand);
        }
    }
    std::ranges::sort(parts);
    return parts;
}

Expr EntryBuilder::redirect(Expr expr, StageId from, StageId to) {
    return rebuild(expr, [&](const graph::Node& /*old*/, graph::Node&& made) {
        if (made.op == Op::Read && made.stage() == from) made.immediate = to;
        return exprs.make(std::move(made));
    });
}

bool EntryBuilder::reads_stage(Expr expr, StageId stage) const {
    return std::ranges::any_of(parts_of(expr),
                               [&](Expr part) { return exprs[part].op == Op::Read && exprs[part].stage() == stage; });
}

ExprList EntryBuilder::free_variables(Expr expr) const {
    ExprList variables;
    for (const Expr part : parts_of(expr)) {
        if (exprs[part].op == Op::Variable) variables.push_back(part);
        if (exprs[part].op != Op::Reduce) continue;
        for (const graph::Range& range : exprs[part].ranges()) std::erase(variables, range.variable);
    }
    return variables;
}

Expr EntryBuilder::lift(const std::string& name, Expr value, Location location) {
    require_shallow(value, location);
    const ExprList variables = free_variables(value);
    if (variables.size() > ast::kMaxAxes)
        fail(location, fmt::format("this may depend on at most {} index variables", ast::kMaxAxes));
    const auto rank = static_cast<uint32_t>(variables.size());
    return read(add({.name = name,
                     .type = exprs.type_of(value),
                     .rank = rank,
                     .location = location,
                     .variables = variables,
                     .value = value}),
                variables, location);
}

Expr EntryBuilder::difference(Expr end, Expr begin) {
    constexpr int kMostTerms = 64;
    std::map<Expr, int64_t> factors;
    uint64_t constant = 0;
    int budget = kMostTerms;
    const auto collect = [&](const auto& self, Expr expr, int64_t factor) -> void {
        const graph::Node& node = exprs[expr];
        const auto scale = node.op == Op::Mul ? exprs.constant_of(node.operands[1]) : std::nullopt;
        if (node.op == Op::Const) {
            constant += node.immediate * static_cast<uint64_t>(factor);
        } else if (--budget > 0 && (node.op == Op::Add || node.op == Op::Sub)) {
            self(self, node.operands[0], factor);
            self(self, node.operands[1], node.op == Op::Add ? factor : -factor);
        } else if (budget > 0 && scale && std::abs(factor) <= INT16_MAX) {
            self(self, node.operands[0], factor * scale->as_int());
        } else {
            factors[expr] += factor;
        }
    };
    collect(collect, end, 1);
    collect(collect, begin, -1);
    Expr total = exprs.integer(Type::I32, static_cast<int64_t>(constant));
    for (const auto& [term, factor] : factors) {
        if (factor != 0)
            total = exprs.op(Op::Add, {exprs.op(Op::Mul, {term, exprs.integer(Type::I32, factor)}), total});
    }
    return total;
}

/// A kernel of no groups does that.
StageId EntryBuilder::held(StageId source, Location location) {
    graph::Stage stage = stages[source];
    graph::Launch launch{.location = location};
    launch.kernel.name = code_name("hold", launches.size());
    launch.kernel.label = stage.name;
    launch.kernel.buffers.push_back(
        {stage.name, stage.type, ir::Space::Global, true, static_cast<uint32_t>(bytes_of(stage.type))});
    launch.grid.fill(exprs.integer(Type::I32, 0));
    const StageId id = add({.kind = graph::StageKind::Launched,
                            .name = stage.name,
                            .type = stage.type,
                            .rank = stage.rank,
                            .location = location,
                            .shape = stage.shape,
                            .bounded = true,
                            .source = source,
                            .launch = static_cast<uint32_t>(launches.size())});
    launch.bindings.push_back({source, id});
    launches.push_back(std::move(launch));
    return id;
}

Expr EntryBuilder::rebuild(Expr expr, FunctionRef<Expr(const graph::Node&, graph::Node&&)> rule) {
    std::unordered_map<Expr, Expr> rebuilt;
    for (const Expr part : parts_of(expr)) {
        graph::Node node = exprs[part];
        for (Expr& operand : node.operands) operand = rebuilt.at(operand);
        rebuilt[part] = rule(exprs[part], std::move(node));
    }
    return rebuilt.at(expr);
}

void EntryBuilder::require(Expr condition, const std::string& message, const ExprList& values, Location location) {
    const auto known = exprs.constant_of(condition);
    if (known && known->bits != 0) return;
    const auto is_constant = [&](Expr value) { return exprs.constant_of(value).has_value(); };
    if (known && std::ranges::all_of(values, is_constant)) {
        std::string text = message;
        for (size_t i = 0; i < values.size(); ++i) {
            const std::string slot = fmt::format("{{{}}}", i);
            text.replace(text.find(slot), slot.size(), exprs.constant_of(values[i])->to_string());
        }
        fail(location, text);
    }
    if (std::ranges::count(requirements, condition, &graph::Requirement::condition) != 0) return;
    requirements.push_back({condition, message, values, location});
}

Expr EntryBuilder::require_extent(Expr extent, const std::string& what, Location location) {
    const Type type = exprs.type_of(extent);
    const Op op = exprs[extent].op;
    if (is_signed(type) && op != Op::Dimension) {
        require(exprs.op(Op::Le, {exprs.integer(type, 0), extent}), what + " is negative: {0}", {extent}, location);
    }
    const bool fits = op == Op::Dimension || (op == Op::Parameter && (type == Type::I32 || bits_of(type) < 32));
    if (!fits) {
        const Expr wide = bits_of(type) < 32 ? exprs.cast(Type::I32, extent) : extent;
        require(exprs.op(Op::Le, {wide, exprs.integer(exprs.type_of(wide), INT32_MAX)}), what + " overflows i32: {0}",
                {extent}, location);
    }
    return exprs.cast(Type::I32, extent);
}

void EntryBuilder::require_equal(Expr a, Expr b, const std::string& message, Location location) {
    if (a != b) require(exprs.op(Op::Eq, {a, b}), message, {a, b}, location);
}

std::string EntryBuilder::next_prefix(const std::string& callee) {
    const int count = ++calls_[callee];
    return count == 1 ? callee + "." : fmt::format("{}#{}.", callee, count);
}

std::string code_name(const std::string& name, size_t number) {
    std::string text = fmt::format("k{}_", number);
    for (const char c : name.substr(0, 64)) {
        const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
        if (plain || text.back() != '_') text += plain ? c : '_';
    }
    return text;
}

}  // namespace weft::check
